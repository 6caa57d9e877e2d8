import { notFound } from '../../model/errors.ts';
import { tryJson } from '../../model/json.ts';
import { jobId } from '../../model/name.ts';
import { isSuspect, mustRunAlone } from '../../model/crashes.ts';
import { allowance, type Starts } from '../../model/rate-limit.ts';
import { PERIOD_KEY_PREFIX } from '../../model/schedule.ts';
import { counted, listed, quote, utc } from '../../model/text.ts';
import { validate } from '../../model/validate.ts';
import { readConsistently, type WholeJobRow } from '../../store/admin/job-record.ts';
import { readRunning } from '../../store/admin/obstacles.ts';
import { readTaskRows, type TaskRow } from '../../store/admin/tasks.ts';
import type { Database, Session } from '../../store/database/session.ts';
import { readBlockers, readWorkflowOfKey, type Blocker } from '../../store/queue/blockers.ts';
import { optionsOf, runnersOf } from '../cluster/runners.ts';
import type { Server, Servers } from '../cluster/servers.ts';
import type { Explanation, ExplanationCode, JobId } from './api.ts';
import { explainDependencies, explainSuspension, explanationOf } from './explain-waiting.ts';

const because = ({ error }: WholeJobRow) => (error ? `: ${error.split('\n', 1)[0]!.slice(0, 300)}` : '.');

export async function explainJob(db: Database, servers: Servers, given: JobId): Promise<Explanation> {
  const id = validate(jobId, given, 'jobs.explain');
  const live = await servers.live();
  const explanation = await readConsistently(db, id, false, async (tx, job) => {
    const at = utc(job.changedAt);
    switch (job.status) {
      case 'done':
        return explanationOf('DONE', `It succeeded at ${at}.${job.error ? ` ${job.error}` : ''}`);
      case 'failed':
        return explanationOf(
          'FAILED',
          `It failed at ${at}${job.attempt ? `, after ${counted(job.attempt, 'attempt')}` : ''}${because(job)}`,
        );
      case 'cancelled':
        return explanationOf('CANCELLED', `It was cancelled at ${at}${because(job)}`);
      case 'skipped':
        return explanationOf(
          'SKIPPED',
          `It records ${counted(Number(job.periods ?? 1), 'skipped period')}${because(job)}`,
        );
      case 'running':
        return explainRunning(job, live);
      case 'waiting':
        if (!job.suspended) return explainDependencies(tx, id);
        return (
          (await explainSuspension(tx, job)) ??
          explanationOf('READY', 'Its waits are over, and no server has resumed it yet.')
        );
      case 'pending':
        return explainPending(tx, job, live);
    }
  });
  if (!explanation) throw notFound('job', id);
  return explanation;
}

function explainRunning(job: WholeJobRow, live: Server[]): Explanation {
  const name = job.server ?? 'a server';
  const server = live.find(({ id }) => id === String(job.serverId));
  // It may have started since the servers were read.
  const isNew = job.now.getTime() - job.changedAt.getTime() < 1000;
  if (server ? server.state === 'silent' : !isNew) {
    const what = server ? `has sent no heartbeat since ${utc(server.heartbeatAt)}` : 'is gone';
    return explanationOf(
      'SERVER_SILENT',
      `It was started by ${name}, which ${what}. If that server is lost, another will free the job.`,
    );
  }
  if (job.cancelRequested) {
    return explanationOf('CANCELLING', `It was asked to stop, but its handler on ${name} is still running.`);
  }
  return explanationOf('RUNNING', `It has been running on ${name} since ${utc(job.startedAt ?? job.changedAt)}.`);
}

/** If several things block a job, this names the one that is likely to last longest. */
export async function explainPending(tx: Session, job: WholeJobRow, live: Server[]): Promise<Explanation> {
  if (job.runAt > job.now) {
    const atStep = job.suspended ? await explainSuspension(tx, job) : undefined;
    if (atStep) return atStep;
    const what = job.failures > 0 ? `Attempt ${job.attempt} failed, and the next is due at` : 'It is not due until';
    return explanationOf('NOT_DUE', `${what} ${utc(job.runAt)}.`, { until: job.runAt });
  }
  const [task] = await readTaskRows(tx, job.task);
  if (task?.paused) return explanationOf('PAUSED', `The task ${job.task} is paused.`);

  const { servers, stranded, failoverAt } = runnersOf(job.task, task, live);
  if (stranded === 'NO_HANDLER') {
    const why = live.length === 0 ? 'No server is running, so none' : 'No live server';
    return explanationOf(stranded, `${why} has a handler for ${job.task}.`);
  }
  if (stranded) {
    const { hosts = [], tags = [] } = optionsOf(task)?.runOn ?? {};
    const then = failoverAt ? ` Any server may run it from ${utc(failoverAt)}.` : '';
    const message = `The task ${job.task} is pinned to ${listed([...hosts, ...tags]) || 'certain servers'}, and no such server takes jobs.`;
    return explanationOf(stranded, message + then, { until: failoverAt });
  }
  const blockers = await readBlockers(tx, job.id);
  const blocker = blockers.find(({ kind }) => kind === 'ordered' || kind === 'groupPaused') ?? blockers[0];
  if (blocker) return explainBlocker(job, blocker);
  return (await explainLimit(tx, job, task)) ?? explainSlots(job, servers);
}

function explainBlocker(job: WholeJobRow, blocker: Blocker): Explanation {
  const group = job.group ? `the group ${quote(job.group)}` : 'the jobs with no group';
  const until = 'until' in blocker ? blocker.until : null;
  // The time comes first, because the dashboard converts only the first time in a message to the reader's zone.
  const heldUntil = (code: ExplanationCode, what: string) =>
    explanationOf(code, `Until ${utc(until!)}, ${what}.`, { until });
  switch (blocker.kind) {
    case 'taskHeld':
      return heldUntil('TASK_HELD', `a snooze holds back the task ${job.task}`);
    case 'groupHeld':
      return heldUntil('GROUP_HELD', `a snooze holds back ${group}`);
    case 'groupRateLimit':
      return heldUntil(
        'GROUP_RATE_LIMIT',
        `the rateLimit of ${counted(blocker.limit.max, 'start')} for ${group} is used up`,
      );
    case 'groupPaused':
      return explanationOf('GROUP_PAUSED', `An operator has paused ${group}.`);
    case 'groupConcurrency':
      return explanationOf(
        'GROUP_CONCURRENCY_LIMIT',
        `The concurrency of ${blocker.limit} for ${group} is taken up by running jobs.`,
      );
    case 'ordered': {
      const { jobId, key, status } = blocker;
      const ahead = `Job ${jobId} is ahead of it in the ordered key ${quote(key)}`;
      return status === 'failed'
        ? explanationOf('KEY_BLOCKED', `${ahead}, and has failed. Retry, cancel or remove that one.`, {
            blockedBy: [jobId],
          })
        : explanationOf('WAITING_IN_ORDER', `${ahead}, and is ${status}.`, { blockedBy: [jobId] });
    }
  }
}

async function explainLimit(tx: Session, job: WholeJobRow, task?: TaskRow): Promise<Explanation | undefined> {
  const { concurrency, concurrencyPerKey = 1, rateLimit } = optionsOf(task) ?? {};
  if (job.concurrencyKey !== null) {
    const { count, ids } = await readRunning(tx, job.task, job.concurrencyKey);
    const ofSchedule = job.schedule !== null && job.concurrencyKey === PERIOD_KEY_PREFIX + job.schedule;
    if (count >= (ofSchedule ? 1 : concurrencyPerKey)) {
      const message = ofSchedule
        ? `Another period of ${job.schedule} is still running, as job ${listed(ids)}.`
        : `Its concurrencyKey has ${counted(count, 'running job')}, and the limit is ${concurrencyPerKey}.`;
      return explanationOf('KEY_LIMIT', message, { blockedBy: ids });
    }
    const workflow = ofSchedule && (await readWorkflowOfKey(tx, job.task, job.concurrencyKey));
    if (workflow && workflow !== String(job.id)) {
      const message = `Another period of ${job.schedule} is waiting at a step, as job ${workflow}.`;
      return explanationOf('KEY_LIMIT', message, { blockedBy: [workflow] });
    }
  }
  if (concurrency !== undefined) {
    const { count, ids } = await readRunning(tx, job.task);
    const message = `The task ${job.task} has ${counted(count, 'running job')}, and its concurrency is ${concurrency}.`;
    if (count >= concurrency) return explanationOf('CONCURRENCY_LIMIT', message, { blockedBy: ids });
  }
  if (rateLimit) {
    const now = job.now.getTime();
    const { room, wait } = allowance(tryJson<Starts>(task?.starts) ?? [], rateLimit, now);
    if (room === 0) {
      const until = new Date(now + wait);
      const message = `The task ${job.task} has used up its rateLimit of ${counted(rateLimit.max, 'start')} until ${utc(until)}.`;
      return explanationOf('RATE_LIMIT', message, { until });
    }
  }
  return undefined;
}

function explainSlots(job: WholeJobRow, servers: Server[]): Explanation {
  const names = listed(servers.map(({ name }) => name));
  if (servers.every(({ state }) => state === 'silent')) {
    return explanationOf(
      'SERVER_SILENT',
      `Only ${names} may run it, and no heartbeat has come from there for over 10 s.`,
    );
  }
  if (isSuspect(job)) {
    const turn = mustRunAlone(job) ? 'one that runs nothing else' : 'one that runs no other such job';
    const message = `A server has died while running it ${counted(job.crashes, 'time')}, so it waits for ${turn}.`;
    return explanationOf('WAITING_TO_RUN_ALONE', message);
  }
  if (servers.every(({ state, running, concurrency }) => state === 'silent' || running >= concurrency)) {
    return explanationOf('SLOTS_BUSY', `Every slot is busy on ${names}.`);
  }
  return explanationOf('READY', 'Nothing holds it back: it starts once the jobs ahead of it have.');
}
