import { once } from 'node:events';
import { expect } from 'chai';
import { button, confirm, row, see, useDashboard } from './dashboard.ts';

describe('the dashboard’s bulk actions', () => {
  const { tables, open, many, statuses } = useDashboard();

  it('shows the progress of a bulk change, and stops it when its dialog is closed', async () => {
    await many(1200, { status: 'failed' });
    const { remove } = tables.scheduler.jobs;
    let removal;
    // It rests after the first batch, for as long as the browser is there.
    tables.scheduler.jobs.remove = (filter, { signal, onProgress }) =>
      (removal = remove(filter, {
        signal,
        onProgress: (progress) => Promise.all([once(signal, 'abort'), onProgress(progress)]),
      }));
    const page = await open('jobs?status=failed');
    await page.getByLabel('Select this page').check();
    await page.getByLabel('All that match').check();
    await button(page, 'Delete').click();
    await button(page, 'Delete all').click();
    await see(page, /\d+ jobs so far/);
    await button(page, 'Close').click();
    await see(page, 'Stopped.');
    expect(await removal).to.include({ aborted: true });
    expect((await statuses()).length).to.be.within(1, 1199);
  });

  it('retries the selected jobs, and leaves the rest', async () => {
    const [one, , three] = [
      await tables.job({ status: 'failed' }),
      await tables.job({ status: 'failed' }),
      await tables.job({ status: 'skipped' }),
    ];
    const page = await open('jobs');
    for (const id of [one, three]) await page.getByLabel(`Select job ${id}`).check();
    await confirm(page, 'Retry', 'Retry 1 job');
    await see(row(page, `#${one}`), 'Pending');
    expect(await statuses()).to.deep.equal(['pending', 'failed', 'skipped']);
  });

  it('deletes all that match, beyond the page, and nothing else', async () => {
    await many(520, { status: 'failed' });
    await tables.job({ status: 'failed', task: 'sms' });
    await tables.job({ status: 'done' });
    const page = await open('jobs?status=failed&task=mail');
    await page.getByLabel('Select this page').check();
    await page.getByLabel('All that match').check();
    await confirm(page, 'Delete', 'Delete all');
    await see(page, 'Deleted 520 jobs.', 'No job matches');
    expect(await statuses()).to.deep.equal(['failed', 'done']);
  });

  it('says which of the selected jobs it could not change', async () => {
    const [gone] = [await tables.job(), await tables.job()];
    const page = await open('jobs');
    await page.getByLabel('Select this page').check();
    await tables.scheduler.jobs.remove(gone);
    await confirm(page, 'Cancel', 'Cancel 2 jobs');
    await see(page, `Cancelled 1 job. 1 stayed unchanged. There is no job ${gone}.`);
  });
});
