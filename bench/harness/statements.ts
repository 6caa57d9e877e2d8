const COM_QUERY = 3;
const TEXT = /(?:_\w+\s*|x)?'(?:[^'\\]|\\[^]|'')*'/gi;

/** The statements in what a client sent to MySQL without TLS. One request can hold several. */
export function statementsIn(stream: Buffer): string[] {
  const requests: string[] = [];
  for (let at = 0; at + 4 < stream.length; at += 4 + stream.readUIntLE(at, 3)) {
    if (stream[at + 3] !== 0 || stream[at + 4] !== COM_QUERY) continue;
    // For MySQL 8, two bytes before the text say that there are no query attributes.
    const start = at + (stream[at + 5] === 0 ? 7 : 5);
    requests.push(stream.toString('utf8', start, at + 4 + stream.readUIntLE(at, 3)));
  }
  const statement = new RegExp(`(?:${TEXT.source}|[^;'])+`, 'gi');
  return requests.flatMap((request) => request.match(statement) ?? []).map((text) => text.trim());
}

/** A statement without its values, so that two runs of one statement are equal. */
export function shapeOf(statement: string): string {
  return statement
    .replace(TEXT, '?')
    .replace(/-?\b\d+(\.\d+)?\b/g, '?')
    .replace(/`\w+`\.(?=`tickrow_)/g, '')
    .replace(/`/g, '')
    .replace(/\s+/g, ' ')
    .replace(/\?(, ?\?)+/g, '?')
    .replace(/(\w+ BETWEEN \? AND \? OR )+/g, '')
    .replace(/(.{8,}?)(?:(?: |, ?| OR | UNION ALL )\1)+/g, '$1');
}
