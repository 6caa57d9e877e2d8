import { expect } from 'chai';
import ts from 'typescript';

describe('the types of locks', () => {
  const { config } = ts.readConfigFile('tsconfig.json', ts.sys.readFile);
  const { options } = ts.convertCompilerOptionsFromJson(config.compilerOptions, process.cwd());

  function problemsIn(files, experimentalDecorators) {
    const program = ts.createProgram(files, { ...options, experimentalDecorators });
    return files
      .flatMap((file) => program.getSemanticDiagnostics(program.getSourceFile(file)))
      .map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'));
  }

  for (const legacy of [false, true]) {
    it(`fit real clients, node-cron and ${legacy ? 'legacy' : 'standard'} decorators`, () => {
      expect(problemsIn(['test/locks/fixtures/typed.ts'], legacy)).to.deep.equal([]);
    });
  }
});
