// Rules about work that was held up, or charged for, with no cause.
import { groupBy } from '../../src/runtime/groups.ts';
import type { Span } from '../lag.ts';
import { BACKOFF, optionsOf, SCHEDULES, SERVERS, SLOTS, SNOOZE } from '../workload.ts';
import { affects, calmTime, disturbances, faultSpans, overlaps } from './calm.ts';
import { hadNoHandler, nameOf, type Evidence, type Rule, type Run } from './evidence.ts';
import type { JobRow } from './tables.ts';

/** Undisturbed milliseconds. Polling finds a job in well under one second. */
const STARTS_WITHIN = 5000;
const CALL_WITHIN = 4000;
const FREED_WITHIN = 30_000;
/** Problems report a stall after a minute, and `stats` may be ten seconds old. */
const REPORTED_WITHIN = 75_000;
/** How long a server may stop claiming for a job that has to run alone. */
const DRAINS_FOR = 20_000;

/** Tasks that no limit, key, dependency or backlog of their own holds back. */
const UNLIMITED = ['stubborn', 'ledger', 'once', 'flaky', 'doomed', 'sleepy', 'delayed', 'witness', 'chatty', 'thawed'];
/** Their handlers always throw, or make calls of their own to the database. */
const MAY_THROW = ['doomed', 'witness', 'signal'];
/** Enqueued on a connection of the app's. */
const IN_TRANSACTION = ['ordered', 'contested'];

/**
 * An attempt is charged only for what its handler did, for a fault inside its `job.transaction` once that had begun, or,
 * if it may not start twice, for a fault that aborted it.
 */
export const attemptsHaveCauses: Rule = function* (evidence) {
  const faults = faultSpans(evidence);
  for (const run of evidence.runs) {
    if (run.record?.kind !== 'failed' || MAY_THROW.includes(run.task)) continue;
    if (run.attempt <= (evidence.job(run.id)?.payload?.throws ?? 0)) continue;
    const stopped = evidence.processes.find(({ name }) => name === run.life.name)!.stopping ?? Infinity;
    const abortedForGood = run.aborted && optionsOf(run.task).onCrash === 'fail';
    const exposed = { from: abortedForGood ? run.at : (run.transactedAt ?? Infinity), to: run.end };
    const struck = faults.filter(affects(run.life.host)).some((fault) => overlaps(fault, exposed));
    if ((struck && exposed.from <= exposed.to) || (abortedForGood && stopped <= run.end)) continue;
    yield `${nameOf(run)} was charged for ${run.code}${run.aborted ? ', after it was aborted' : ''}`;
  }
};

/** From each time that a job was due until it was next claimed. */
function waitsOf(job: JobRow, { offers, historyOf, clockSteps, endedAt }: Evidence): Span[] {
  const offer = offers.get(job.payload?.ref ?? '');
  const history = historyOf(job.id);
  const starts = [
    { at: offer?.accepted?.at ?? Infinity, delay: offer?.delay ?? 0 },
    ...history.map(({ at, kind }) => ({ at, delay: kind === 'failed' ? BACKOFF : kind === 'snoozed' ? SNOOZE : 0 })),
  ];
  const last = job.status === 'pending' ? endedAt : job.claimedAt;
  return starts.flatMap(({ at, delay }, index) =>
    // A delay that began while the database's clock was ahead lasts until it is ahead again.
    clockSteps && delay ? [] : { from: at + delay, to: history[index]?.claimedAt ?? last },
  );
}

/** When at least half of a host's slots were in use. Claims under way may have set the rest aside. */
function busySpans(runs: Run[], host: string): Span[] {
  const changes = runs.flatMap(({ life, at, end }) =>
    life.host === host ? [[at, 1] as const, [end, -1] as const] : [],
  );
  const spans: Span[] = [];
  const half = Math.ceil(SLOTS[host]! / 2);
  let running = 0;
  for (const [at, change] of changes.sort((a, b) => a[0] - b[0])) {
    running += change;
    if (running === half && change > 0) spans.push({ from: at, to: Infinity });
    if (running === half - 1 && change < 0) spans.at(-1)!.to = at;
  }
  return spans;
}

/** A job that has crashed thrice may have servers stop claiming, until a while after it has ended. */
function quarantines({ jobs, historyOf }: Evidence): Span[] {
  return jobs.flatMap(({ id, changedAt }) => {
    const third = historyOf(id).filter(({ kind }) => kind === 'crashed')[2];
    return third ? { from: third.at, to: changedAt + DRAINS_FOR } : [];
  });
}

/** Another host's trouble excuses a wait only if it struck once the job was due, since it may then have locked the row. */
export const dueJobsStart: Rule = function* (evidence) {
  const all = disturbances(evidence);
  const held = quarantines(evidence);
  const busy = new Map(SERVERS.map((host) => [host, busySpans(evidence.runs, host)]));
  for (const job of evidence.journaled) {
    // After two crashes it waits its turn for probation.
    if (!UNLIMITED.includes(job.task) || evidence.historyOf(job.id).filter(({ kind }) => kind === 'crashed')[1])
      continue;
    const offeredAt = evidence.offers.get(job.payload!.ref)!.at;
    for (const [index, wait] of waitsOf(job, evidence).entries()) {
      if (!(wait.to - wait.from > STARTS_WITHIN)) continue;
      const lockableFrom = index === 0 ? offeredAt : wait.from - SNOOZE;
      const idle = SERVERS.find((host) => {
        const excuses = all.filter((each) => affects(host)(each) || each.struckBy >= lockableFrom);
        return calmTime(wait, [...excuses, ...held, ...busy.get(host)!]) > STARTS_WITHIN;
      });
      if (idle) yield `${job.task} job ${job.id} waited from ${wait.from} to ${wait.to}, while ${idle} had free slots`;
    }
  }
};

/** A pass that a fault cuts short is tried again at once, so the time in faults is all that it may add. */
export const strandedRowsFreed: Rule = function* (evidence) {
  const excuses = disturbances(evidence).filter(affects(SERVERS[0]));
  for (const row of evidence.history.filter((each) => hadNoHandler(each, evidence.job(each.job)))) {
    if (calmTime({ from: row.claimedAt, to: row.at }, excuses) <= FREED_WITHIN) continue;
    yield `job ${row.job} stayed running on ${row.server} for ${Math.round(row.at - row.claimedAt)} ms`;
  }
};

/** Neither blocked writers nor a thaw may fail an enqueue, hold it up, or cost a lock that is being kept alive. */
export const callsGoThrough: Rule = function* (evidence) {
  const [faults, all] = [faultSpans(evidence), disturbances(evidence)];
  const ofTheWay = faultSpans({ faults: evidence.faults.filter(({ name }) => name !== 'long freeze') });
  for (const { ref, task, life, at, accepted, rejected, uniqueKey } of evidence.offers.values()) {
    if (IN_TRANSACTION.includes(task)) continue;
    const call = { from: at, to: (accepted ?? rejected)?.at ?? at };
    // A key or a parent may be locked by a transaction on any host.
    const matters = uniqueKey || task === 'step' ? () => true : affects(life.host);
    const causes = (task === 'thawed' ? ofTheWay : faults).filter(matters);
    if (rejected && !causes.some((fault) => overlaps(fault, call))) yield `${ref} failed with: ${rejected.message}`;
    if (call.to - call.from > CALL_WITHIN && calmTime(call, all.filter(matters)) > CALL_WITHIN) {
      yield `${ref} took ${Math.round(call.to - call.from)} ms from ${Math.round(at)} to enqueue a ${task} job`;
    }
  }
  for (const { life, lock, since, at } of evidence.lapses) {
    if (all.filter(affects(life.host)).some((each) => overlaps(each, { from: since, to: at }))) continue;
    yield `${life.name} lost the lock ${lock} while it was keeping that alive`;
  }
};

/** The spans between these moments, within `whole`, that are long enough for a problem to report. */
function longGaps(moments: number[], whole: Span): Span[] {
  const inside = moments.filter((at) => at > whole.from && at < whole.to).sort((a, b) => a - b);
  return [whole.from, ...inside]
    .map((from, index) => ({ from, to: inside[index] ?? whole.to }))
    .filter(({ from, to }) => to - from > REPORTED_WITHIN);
}

/** A task that has a due job and starts nothing, or a schedule that does not fire, is named by each list of problems that has a live server. */
export const stallsReported: Rule = function* (evidence) {
  const { journaled: jobs, runs, listings, began, endedAt } = evidence;
  const startsOf = new Map([...groupBy(runs, (run) => run.task)].map(([task, own]) => [task, own.map(({ at }) => at)]));
  for (const [name, own] of groupBy(jobs, (job) => job.task)) {
    const starts = startsOf.get(name) ?? [];
    const signs = name in SCHEDULES ? starts.concat(own.map((job) => job.createdAt)) : starts;
    for (const gap of longGaps(signs, { from: began, to: endedAt })) {
      const due =
        name in SCHEDULES ? [gap] : own.flatMap((job) => (job.payload?.parents ? [] : waitsOf(job, evidence)));
      const unreported = listings.find(
        ({ at, problems }) =>
          at < gap.to &&
          due.some(({ from, to }) => Math.max(from, gap.from) + REPORTED_WITHIN < at && at < to) &&
          !problems.some(({ code, names }) => code === 'NO_LIVE_SERVER' || names.includes(name)),
      );
      if (unreported) yield `${name} stood still from ${gap.from}, and no problem named it at ${unreported.at}`;
    }
  }
};
