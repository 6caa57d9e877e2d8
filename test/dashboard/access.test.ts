import { request } from 'node:http';
import { expect } from 'chai';
import { button, listen, see, TOKEN, useDashboard, visit } from './dashboard.ts';

describe('the dashboard’s door', () => {
  const { tables, newPage, serve, open } = useDashboard();

  async function signIn(page, token) {
    await page.getByLabel('Admin token').fill(token);
    await button(page, 'Sign in').click();
  }

  it('asks for the token, turns down a wrong one, and then shows the page that was linked to', async () => {
    const id = await tables.job();
    const page = await newPage();
    await page.goto(`${await serve()}#/jobs/${id}`);
    for (const wrong of ['wrong', 'no header carries ✓']) {
      await signIn(page, wrong);
      await see(page, 'That token was not accepted');
      await page.reload();
    }
    await signIn(page, ` Bearer ${TOKEN} `);
    await see(page, `mail #${id}`);
    await page.reload();
    await see(page, `mail #${id}`);

    await button(page, 'Sign out').click();
    await page.reload();
    await see(page, 'Admin token');
  });

  it('keeps the token beyond its tab only when asked to', async () => {
    const [base, page] = [await serve(), await newPage()];
    await page.goto(base);
    await signIn(page, TOKEN);
    await see(page, 'Backlog');

    const second = await page.context().newPage();
    await second.goto(base);
    await second.getByLabel('Stay signed in').check();
    await signIn(second, TOKEN);
    await see(second, 'Backlog');

    const third = await page.context().newPage();
    await third.goto(base);
    await see(third, 'Backlog');
  });

  it('takes a token from the fragment, encoded or not, and removes it from the address', async () => {
    for (const token of [TOKEN, encodeURIComponent(TOKEN)]) {
      const [base, page] = [await serve(), await newPage()];
      await page.goto(`${base}#token=${token}`);
      expect(await page.evaluate('location.href')).to.equal(`${base}#/`);
      await see(page, 'Backlog');
    }
  });

  it('works by the host’s cookie with no token, and says so when the host refuses', async () => {
    const id = await tables.job({ status: 'failed' });
    const base = await serve({ auth: ({ headers }) => headers.cookie === 'user=ops' && 'admin' });
    const page = await newPage();
    await page.goto(`${base}#/jobs/${id}`);
    await see(page, 'You do not have access');

    await page.context().addCookies([{ name: 'user', value: 'ops', url: base }]);
    await button(page, 'Try again').click();
    await button(page, 'Retry').click();
    await see(page, 'is queued to run');
    expect(await tables.scheduler.jobs.get(id)).to.include({ status: 'pending' });
  });

  it('shows a read-only user no action on any page', async () => {
    await tables.schedule('report');
    const id = await tables.period('report', new Date(0), { status: 'failed' });
    await tables.scheduler.withLock('reindex', { atMostFor: '1h', atLeastFor: '1h' }, () => {});
    const page = await open('', { auth: { readOnlyToken: TOKEN } });
    await see(page, 'Read-only');
    const pages = {
      jobs: `#${id}`,
      [`jobs/${id}`]: 'Details',
      schedules: 'At 09:00',
      'schedules/report': 'Definition',
      tasks: 'Due now',
      locks: 'reindex',
    };
    for (const [route, text] of Object.entries(pages)) {
      await visit(page, route);
      await see(page, text);
      expect(await page.locator('main :is(button, [type=checkbox])').allTextContents(), route).to.deep.equal(
        route === 'jobs' ? ['More filters'] : [],
      );
    }
  });

  describe('under a sub-path', () => {
    const behindProxy = async (upstream) =>
      (await listen((incoming, response) => {
        const rest = /^\/tools\/queue\b\/?(.*)/.exec(incoming.url)?.[1];
        if (rest === undefined) return response.writeHead(404).end();
        const { method, headers } = incoming;
        const forward = request(
          upstream + rest,
          { method, headers: { ...headers, host: new URL(upstream).host } },
          (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
        );
        incoming.pipe(forward.on('error', () => response.destroy()));
      })) + '/tools/queue/';

    for (const proxied of [false, true]) {
      for (const slash of ['/', '']) {
        it(`loads, links and acts ${proxied ? 'behind a proxy that strips a prefix' : 'at /ops/jobs'}, ${slash ? 'with' : 'without'} the last slash`, async () => {
          const id = await tables.job({ status: 'failed' });
          const base = (proxied ? await behindProxy(await serve()) : await serve()).slice(0, -1);
          const page = await newPage();
          const answers = [];
          page.on('response', (response) => answers.push(response));
          await page.goto(`${base}${slash}#/jobs/${id}?token=${TOKEN}`);
          await button(page, 'Retry').click();
          await see(page, 'is queued to run');
          expect(
            answers.filter((answer) => !answer.ok() || !answer.url().startsWith(base)).map((answer) => answer.url()),
          ).to.deep.equal([]);
          expect(await page.locator('.top').evaluate((top) => getComputedStyle(top).position)).to.equal('sticky');
        });
      }
    }
  });

  it('is served under a policy that allows nothing inline and nothing from elsewhere', async () => {
    const base = await serve();
    const policy = (await fetch(base)).headers.get('content-security-policy');
    expect(policy).to.include("default-src 'none'").and.include("frame-ancestors 'none'");
    expect(new Set(policy.split('; ').map((rule) => rule.replace(/\S+ /, '')))).to.have.all.keys("'none'", "'self'");
    expect((await fetch(`${base}?asset=constructor`)).status).to.equal(404);
  });
});
