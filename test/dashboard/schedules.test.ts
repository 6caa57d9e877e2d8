import { expect } from 'chai';
import { ago, HOUR } from '../admin/rows.ts';
import { button, card, confirm, row, see, useDashboard, visit } from './dashboard.ts';

describe('the dashboard’s schedules', () => {
  const { tables, open, statuses } = useDashboard();
  const day = (date) => new Date(`2020-03-0${date}T09:00:00Z`);

  async function failingReport() {
    await tables.server();
    await tables.schedule('report', { last_failure_at: ago(HOUR) });
    return [
      await tables.period('report', day(1)),
      await tables.period('report', day(2), {
        status: 'skipped',
        suffix: 'skipped',
        periods: 2,
        last_period: day(3),
        error: 'Paused',
      }),
      await tables.period('report', day(4), { status: 'failed', error: 'The bucket is gone' }),
    ];
  }

  it('shows on the first page whether the report ran and why not, among many schedules', async () => {
    for (const name of 'abcdefg') await tables.schedule(name);
    const [, , failed] = await failingReport();
    const page = await open();
    await see(row(card(page, 'Schedules'), 'report'), 'Failed', 'The bucket is gone');
    await page.getByRole('link', { name: 'See why' }).click();
    await see(card(page, 'Outcome'), 'The latest period failed', 'The bucket is gone', '2020-03-04 09:00:00 UTC');
    await button(page, 'Retry').click();
    await see(card(page, 'Outcome'), 'The latest period has not started', 'Nothing holds it back');
    expect(await tables.scheduler.jobs.get(failed)).to.include({ status: 'pending' });
  });

  it('fills the one line that a list has for an error, even if a long address comes next', async () => {
    await tables.schedule('report');
    await tables.period('report', day(1), { status: 'failed', error: `GET https://${'a'.repeat(200)}.example.com` });
    const page = await open('schedules');
    const filled = await page.locator('.latest .reason').evaluate((reason) => {
      const text = document.createRange();
      text.selectNodeContents(reason);
      return text.getClientRects()[0].width / reason.clientWidth;
    });
    expect(filled).to.be.above(0.8);
  });

  it('opens the schedules named "." and ".."', async () => {
    const page = await open();
    for (const name of ['.', '..']) {
      await tables.schedule(name, { payload: JSON.stringify(`of ${name}!`) });
      await visit(page, `schedules/${name}`);
      await see(card(page, 'Payload'), `of ${name}!`);
    }
  });

  it('says that the host has redacted a payload', async () => {
    await tables.schedule('report', { payload: '{"card":"4242"}' });
    const page = await open('schedules/report', { redact: () => ({ card: '****' }) });
    await see(card(page, 'Payload'), '"****"', 'The app hides some or all of this');
  });

  it('draws each period in the colour and shape of its outcome, as a link to its job', async () => {
    const ids = await failingReport();
    const page = await open('schedules');
    await see(page, 'At 09:00 (UTC)');
    const marks = await page.locator('.strip a').evaluateAll((links) =>
      links.map((link: any) => {
        const { backgroundColor, height } = getComputedStyle(link, '::before');
        return { hash: link.hash, title: link.title, backgroundColor, height };
      }),
    );
    expect(marks.map(({ hash }) => hash)).to.deep.equal(ids.map((id) => `#/jobs/${id}`));
    expect(marks.map(({ title }) => title)).to.deep.equal([
      '2020-03-01 09:00:00 UTC: done',
      '2 periods, 2020-03-02 09:00:00 UTC to 2020-03-03 09:00:00 UTC: skipped. Paused',
      '2020-03-04 09:00:00 UTC: failed. The bucket is gone',
    ]);
    for (const look of ['backgroundColor', 'height']) expect(new Set(marks.map((mark) => mark[look])).size).to.equal(3);

    await page.locator('.strip a').last().focus();
    for (const key of ['ArrowLeft', 'Enter']) await page.keyboard.press(key);
    await see(page, 'It records 2 skipped periods');
  });

  it('names the stuck job behind skipped periods, and what holds that', async () => {
    await tables.schedule('report');
    await tables.task('mail', {}, { paused: 1 });
    await tables.period('report', day(1), { status: 'pending' });
    await tables.period('report', day(2), { status: 'skipped', suffix: 'skipped', error: 'Overlap' });
    await see(
      card(await open('schedules/report'), 'Outcome'),
      'The latest period was skipped',
      'The task mail is paused',
    );
  });

  it('triggers, pauses, resumes, backfills and deletes, whatever the name', async () => {
    const name = 'eu/report #1?100%';
    const { schedules } = tables.scheduler;
    await schedules.put({ name, task: 'mail', cron: '0 9 * * *' });
    const page = await open('schedules');
    await page.getByRole('link', { name }).click();
    await see(page, 'Definition');

    await confirm(page, 'Trigger', 'Run now');
    await see(page, 'The triggered run has not started');
    await confirm(page, 'Pause', 'Pause');
    await see(page, 'It is paused');
    await button(page, 'Resume').click();
    await see(page, 'Resumed');
    expect(await schedules.get(name)).to.include({ paused: false });

    await button(page, 'Backfill').click();
    await page.getByLabel('From (UTC)').fill('2020-03-01T00:00');
    await page.getByLabel('To (UTC)').fill('2020-03-03T09:00');
    await see(page.getByRole('dialog'), '3 of 3 periods will run', 'From before the schedule was created: 3');
    await button(page.getByRole('dialog'), 'Backfill').click();
    await see(page, 'Queued 3 of 3 periods', '2020-03-03 09:00:00 UTC');

    await button(page, 'Delete').click();
    await page.getByLabel('Also cancel its 4 unfinished jobs').check();
    await button(page, 'Delete schedule').click();
    await see(page, 'and cancelled 4 jobs', 'No schedules yet');
    expect(await statuses()).to.deep.equal(Array(4).fill('cancelled'));
  });

  it('offers the gap in the schedule’s zone with its count, and runs one period by its button', async () => {
    await tables.schedule('report', { rule: { cron: '0 18 * * *', timezone: 'Asia/Tokyo' }, created_at: new Date(0) });
    await tables.period('report', day(1), { status: 'cancelled' });
    await tables.period('report', day(2));
    await tables.period('report', day(3), { status: 'skipped', suffix: ' skipped', periods: 2, last_period: day(4) });
    await tables.period('report', day(5), { status: 'failed' });
    await tables.period('report', day(6));
    const page = await open('schedules/report');
    const form = page.getByRole('dialog');
    await see(page, 'No server handles its task');

    await button(page, 'Backfill').click();
    await see(form, '3 of 3 periods will run');
    const times = ['From', 'To'].map((label) => form.getByLabel(`${label} (Asia/Tokyo)`).inputValue());
    expect(await Promise.all(times)).to.deep.equal(['2020-03-03T18:00', '2020-03-05T18:00']);
    await form.getByLabel('To (').fill('2020-03-02T18:00');
    await see(form, 'From must not be after To');
    await form.getByLabel('To (').fill('2020-03-06T18:00');
    await see(form, '3 of 4 periods will run', '1 succeeded already');
    await button(form, 'Backfill').click();
    await see(page, 'Queued 3 of 4 periods');

    await confirm(row(page, '2020-03-01 18:00:00 GMT+9'), 'Run', 'Backfill');
    expect((await statuses()).sort()).to.deep.equal(['done', 'done', ...Array(4).fill('pending')]);
  });

  it('neither undoes a colleague’s change nor brings back a deleted schedule', async () => {
    const { schedules } = tables.scheduler;
    const rule = { name: 'report', task: 'mail', cron: '@daily' };
    await schedules.put(rule);
    const page = await open('schedules/report');
    await button(page, 'Edit').click();
    await schedules.put({ ...rule, payload: 'theirs' });
    await button(page, 'Save').click();
    await see(page.getByRole('dialog'), 'Schedule report was changed');
    expect((await schedules.get('report')).payload).to.equal('theirs');
    await schedules.remove('report');
    await button(page, 'Save').click();
    await see(page, 'Schedule report has been deleted');
    expect(await schedules.get('report')).to.equal(null);
  });

  it('resets a schedule that is ahead of the clock', async () => {
    await tables.schedule('report', { changed_at: ago(-99 * HOUR), next_at: ago(-100 * HOUR) });
    const page = await open('schedules?state=ahead');
    await page.getByRole('link', { name: 'report' }).click();
    await see(page, 'It is ahead of the clock');
    await confirm(page, 'Reset', 'Reset');
    const { ahead, nextRunAt } = await tables.scheduler.schedules.get('report');
    expect([ahead, nextRunAt <= ago(-24 * HOUR)]).to.deep.equal([false, true]);
  });

  it('creates a schedule with a preview, and replaces none by accident', async () => {
    await tables.schedule('taken');
    const page = await open('schedules');
    await button(page, 'New schedule').click();
    const form = page.getByRole('dialog');
    await form.getByLabel('Name').fill('taken');
    await form.getByLabel('Task').fill('digest');
    await form.getByLabel('Expression').fill('61 7 * * *');
    await see(form.getByRole('status'), '61');
    await form.getByLabel('Expression').fill('30 7 * * *');
    await form.getByLabel('Time zone').fill('asia/tokyo');
    await form.getByLabel('If periods are missed').selectOption('all');
    await see(form, 'At 07:30 (Asia/Tokyo)', '07:30:00 GMT+9');
    await button(form, 'Save').click();
    await see(form, 'There is a schedule taken already');
    await form.getByLabel('Name').fill('digest');
    await button(form, 'Save').click();
    await see(card(page, 'Next runs'), '07:30:00 GMT+9');
    expect((await tables.scheduler.schedules.get('digest')).rule).to.include({ cron: '30 7 * * *', missed: 'all' });
  });

  it('changes only what was edited', async () => {
    const { schedules } = tables.scheduler;
    // The start lies in the second 02:30 of a night when the clocks go back.
    const shared = {
      task: 'mail',
      payload: { to: ['a'] },
      timezone: 'Europe/Berlin',
      missed: 'skip',
      overlap: 'wait',
      spread: '10m 1s',
      except: ['12-25', '* 0-5 * * *'],
      startAt: '2020-10-25T01:30:00.250Z',
      endAt: '2090-01-01T00:00:00Z',
    };
    await schedules.put({ ...shared, name: 'interval', every: 400 * 24 * HOUR + 90_061, dialect: 'quartz' });
    await schedules.put({ ...shared, name: 'quartz', cron: '0 0 9 ? * 2', dialect: 'quartz' });
    const page = await open('', { timezoneId: 'Europe/Berlin' });
    for (const name of ['interval', 'quartz']) {
      const { rule, payload } = await schedules.get(name);
      await visit(page, `schedules/${name}`);
      await page.getByRole('heading', { name }).waitFor();
      await button(page, 'Edit').click();
      await page.getByLabel('Task', { exact: true }).fill('sms');
      await button(page, 'Save').click();
      await see(page, `Saved ${name}`);
      expect(await schedules.get(name)).to.deep.include({ task: 'sms', rule, payload });
    }
  });

  it('leaves a schedule in running code to the code, and explains orphaned and overdue ones', async () => {
    await tables.server({ schedules: ['coded'] });
    await tables.schedule('coded', { source: 'code', next_at: ago(HOUR) });
    await tables.schedule('left', { source: 'code' });
    const page = await open('schedules/coded');
    await see(page, 'It is overdue', 'To edit or delete it, change the code');
    expect(await page.locator('main button').allTextContents()).to.deep.equal(['Trigger', 'Pause', 'Backfill']);
    await visit(page, 'schedules?state=orphaned');
    await page.getByRole('link', { name: 'left' }).click();
    await see(page, 'It no longer fires');
    await confirm(page, 'Delete', 'Delete schedule');
    expect(await tables.scheduler.schedules.get('left')).to.equal(null);
  });
});
