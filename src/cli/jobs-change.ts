import type { Command } from 'commander';
import type { BulkProgress, JobSelection } from '../admin/index.ts';
import { SECOND } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import { counted } from '../model/text.ts';
import type { Scheduler } from '../scheduler.ts';
import { fail, say, statusAfter } from './exit.ts';
import { print } from './output.ts';
import { firstSignal } from './signals.ts';

const DONE = { retry: 'Retried', cancel: 'Cancelled', remove: 'Removed' };
/** Fewer jobs than this are over before anyone could read a count. */
const MANY = 500;

/** Keeps a count on stderr: one line that is redrawn on a terminal, and elsewhere a line a second. */
function createProgress(done: string) {
  const { stderr } = process;
  const erase = () => void (stderr.isTTY && stderr.cursorTo(0) && stderr.clearLine(0));
  let shownAt = -Infinity;
  const progress = {
    changed: 0,
    erase,
    show(this: void, { changed, refused }: BulkProgress) {
      progress.changed = changed;
      if (changed + refused < MANY || performance.now() - shownAt < (stderr.isTTY ? SECOND / 10 : SECOND)) return;
      shownAt = performance.now();
      erase();
      stderr.write(`${done} ${counted(changed, 'job')} so far${stderr.isTTY ? '' : '\n'}`);
    },
  };
  return progress;
}

/** `jobs retry`, `cancel` and `remove`. A signal stops it after the batch under way. */
export async function changeJobs(
  command: Command,
  { jobs }: Scheduler,
  verb: keyof typeof DONE,
  ids: string[],
  filter: JobSelection,
): Promise<void> {
  if (ids.length > 0 === Object.keys(filter).length > 0) {
    throw new TickrowError('INVALID_ARGUMENT', 'Give either job ids, or a filter such as --task NAME or --all');
  }
  const interrupted = new AbortController();
  void firstSignal().then((signal) => interrupted.abort(signal));
  const progress = createProgress(DONE[verb]);
  const options = { signal: interrupted.signal, onProgress: progress.show };

  const result = await jobs[verb](ids.length ? ids.flatMap((id) => id.split(',').filter(Boolean)) : filter, options)
    .finally(progress.erase)
    .catch((error: unknown) => {
      if (progress.changed) say(`${DONE[verb]} at least ${counted(progress.changed, 'job')} before this error:`);
      throw error;
    });

  const { refused, refusals, aborted } = result;
  print(command, result, ({ changed }) => `${DONE[verb]} ${counted(changed, 'job')}`);
  for (const { message } of refusals) fail(message);
  if (refused > refusals.length) fail(`${counted(refused, 'job')} in all could not be changed`);
  if (aborted) fail('Interrupted. What was changed stays so', statusAfter(interrupted.signal.reason as NodeJS.Signals));
}
