import { expect } from 'chai';
import * as fc from 'fast-check';
import { previewJson } from '../../src/dashboard/parts/json-preview.ts';

describe('the dashboard’s preview of JSON', () => {
  const shown = (json) =>
    previewJson(json)
      .map(({ text }) => text)
      .join('');
  const values = fc.jsonValue({ maxDepth: 5, stringUnit: fc.constantFrom(...'a "\\{}[],:\n\u2028é') });

  it('indents as JSON.stringify does', async () => {
    await fc.assert(
      fc.property(values, (value) => shown(JSON.stringify(value)) === JSON.stringify(value, null, 2)),
      { seed: 1, numRuns: 500 },
    );
  });

  it('loses and adds nothing but white space, wherever the text is cut', async () => {
    const squeezed = (text) => text.replace(/\s/g, '');
    await fc.assert(
      fc.property(values, fc.nat(), (value, place) => {
        const json = JSON.stringify(value);
        const start = json.slice(0, place % json.length);
        return squeezed(shown(start)) === squeezed(start);
      }),
      { seed: 1, numRuns: 500 },
    );
  });

  it('does not blow up on deep nesting', () => {
    expect(shown('['.repeat(10_000)).length).to.be.below(500_000);
  });
});
