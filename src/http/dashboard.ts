import { Router } from 'express';
import { ASSETS } from './dashboard.generated.ts';

const HEADERS = {
  'Content-Security-Policy': [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
  ].join('; '),
  'X-Content-Type-Options': 'nosniff',
  'Referrer-Policy': 'same-origin',
  'Cache-Control': 'private, no-cache',
};

/**
 * Serves the dashboard, which holds no data and so needs no credentials.
 *
 * Behind a proxy, the server cannot know the path that the browser sees, nor whether it ends in a slash. So the page
 * names its assets by a query alone (`?asset=app.js`), and keeps its own routes in the fragment.
 */
export function dashboardRouter(): Router {
  return Router().get('/', (request, response, next) => {
    // Not request.query, which the host may have turned off.
    const name = /[?&]asset=([^&]*)/.exec(request.url)?.[1] ?? 'index.html';
    if (!Object.hasOwn(ASSETS, name)) return next();
    response.set(HEADERS).type(name).send(ASSETS[name]);
  });
}
