import type { Command } from 'commander';
import type { BulkProgress, BulkResult, JobCount, JobSelection, JobsApi, Preconditions } from '../admin/index.ts';
import { ACTIONS, previewChange } from '../admin/jobs/change.ts';
import type { Verb } from '../jobs/change.ts';
import { SECOND } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import { counted } from '../model/text.ts';
import { internalsOf, type Scheduler } from '../scheduler.ts';
import { fail, say, statusAfter } from './exit.ts';
import { print } from './output.ts';
import { firstSignal } from './signals.ts';
import { breakdown } from './table.ts';

export interface ChangeFlags extends JobSelection, Preconditions {
  except?: string[];
  dryRun?: boolean;
  fromStep?: string;
}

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

const splitIds = (lists: string[]) => lists.flatMap((list) => list.split(',').filter(Boolean));

const describeCount = ({ total, byStatus, complete }: JobCount) =>
  `${complete ? '' : 'at least '}${counted(total, 'job')}${total ? ` (${breakdown(byStatus)})` : ''}`;

function describeResult(verb: Verb, { changed, stopping, dependents }: BulkResult): string {
  const lines = [
    (changed > stopping || stopping === 0) && `${DONE[verb]} ${counted(changed - stopping, 'job')}`,
    stopping > 0 && `Asked ${counted(stopping, 'running job')} to stop`,
    dependents > 0 && `Cancelled ${counted(dependents, 'dependent job')} too`,
  ];
  return lines.filter(Boolean).join('\n');
}

/** Says why a filter that names no status changed nothing, if jobs of other statuses match it. */
async function explainNoChange(jobs: JobsApi, verb: Verb, { all, ...filter }: JobSelection): Promise<void> {
  const others = await jobs.count(filter);
  if (others.total === 0) return;
  say(
    `The filter finds ${describeCount(others)}. Without --status, ${verb} takes only: ${ACTIONS[verb].usual.join(', ')}`,
  );
}

/** `jobs retry`, `cancel` and `remove`. A signal stops it after the batch under way. */
export async function changeJobs(
  command: Command,
  scheduler: Scheduler,
  verb: Verb,
  ids: string[],
  { ifStatus, ifUnchangedSince, dryRun, except, fromStep, ...conditions }: ChangeFlags,
): Promise<void> {
  if (ids.length > 0 === Object.keys(conditions).length > 0) {
    throw new TickrowError('INVALID_ARGUMENT', 'Give either job ids, or a filter such as --task NAME or --all');
  }
  if (ids.length > 0 && (except || dryRun)) {
    throw new TickrowError('INVALID_ARGUMENT', '--except and --dry-run go with a filter, and not with job ids');
  }
  const filter = except ? { ...conditions, except: splitIds(except) } : conditions;
  const expected = { ifStatus, ifUnchangedSince, from: fromStep };
  if (dryRun) {
    const { store } = internalsOf.get(scheduler)!.context;
    const { dependents, ...count } = await previewChange(store.client, verb, filter, expected);
    const cascade = dependents?.value
      ? `, which would also cancel ${dependents.exact ? '' : 'at least '}${counted(dependents.value, 'other job')}`
      : '';
    const summary = `The filter finds ${describeCount(count)} to ${verb}${cascade}. Nothing was changed`;
    return print(command, { ...count, dependents }, () => summary);
  }

  const interrupted = new AbortController();
  void firstSignal().then((signal) => interrupted.abort(signal));
  const progress = createProgress(DONE[verb]);
  const options = { ...expected, signal: interrupted.signal, onProgress: progress.show };

  const { jobs } = scheduler;
  const result = await jobs[verb](ids.length ? splitIds(ids) : filter, options)
    .finally(progress.erase)
    .catch((error: unknown) => {
      if (progress.changed) say(`${DONE[verb]} at least ${counted(progress.changed, 'job')} before this error:`);
      throw error;
    });

  const { changed, refused, refusals, left, aborted } = result;
  print(command, result, () => describeResult(verb, result));
  const tookUsual = ids.length === 0 && !filter.status && !ifStatus;
  if (tookUsual && changed + refused === 0 && !aborted) await explainNoChange(jobs, verb, filter);
  for (const { message } of refusals) fail(message);
  if (refused > refusals.length) fail(`${counted(refused, 'job')} in all could not be changed: ${breakdown(left)}`);
  if (aborted) {
    fail('Interrupted. Changes made so far are kept', statusAfter(interrupted.signal.reason as NodeJS.Signals));
  }
}
