export interface Token {
  text: string;
  kind?: 'key' | 'string' | 'literal';
}

const TOKEN = /("(?:[^"\\]|\\.)*(?:"|\\?$))(:?)|\{\}|\[\]|[{[,\]}]|[^"{[,\]}]+/gs;
const DEEPEST_INDENT = 20;

/** Indents and marks up compact JSON, which may have been cut off anywhere. */
export function previewJson(json: string): Token[] {
  let depth = 0;
  const newLine = (step: number) => `\n${'  '.repeat(Math.min((depth += step), DEEPEST_INDENT))}`;
  return [...json.matchAll(TOKEN)].flatMap(([text, quoted, colon]): Token | Token[] => {
    if (quoted) return colon ? [{ text: quoted, kind: 'key' }, { text: ': ' }] : { text, kind: 'string' };
    if (text === '{' || text === '[') return { text: text + newLine(1) };
    if (text === '}' || text === ']') return { text: newLine(-1) + text };
    return text === ',' ? { text: text + newLine(0) } : { text, kind: 'literal' };
  });
}
