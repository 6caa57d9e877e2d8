import type { Request } from 'express';

/**
 * Whether a browser sent this for a page of another origin, with the user's cookies perhaps. A sibling subdomain is
 * another origin. Programs send neither of the headers that tell.
 */
export function isCrossSite(request: Request): boolean {
  const site = request.get('Sec-Fetch-Site');
  if (site !== undefined) return site !== 'same-origin' && site !== 'none';

  // Over plain HTTP a browser sends only Origin.
  const origin = request.get('Origin');
  if (origin === undefined) return false;
  if (URL.canParse(origin) && new URL(origin).host === request.get('Host')?.toLowerCase()) return false;

  // A proxy may have replaced Host. No form can add a header, nor can another origin's script unless CORS lets it.
  return request.get('X-Requested-With') !== 'tickrow';
}
