import { expect } from 'chai';
import ts from 'typescript';

describe('the types of jobs', () => {
  it('take what fits a task, and make everything else a compile error', () => {
    const file = 'test/jobs/fixtures/typed.ts';
    const { options } = ts.getParsedCommandLineOfConfigFile('tsconfig.json', {}, ts.sys as any)!;
    const program = ts.createProgram([file], options);
    const problems = program.getSemanticDiagnostics(program.getSourceFile(file));
    expect(ts.formatDiagnostics(problems, ts.createCompilerHost(options))).to.equal('');
  });
});
