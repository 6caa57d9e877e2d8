import { Acts } from '../../parts/action.tsx';
import { Callout, TONES } from '../../parts/status.tsx';
import { Ago, Time, Took } from '../../parts/time.tsx';
import { path } from '../../rest/client.ts';
import { usePoll } from '../../rest/poll.ts';
import { to } from '../../state/route.ts';
import { inZone } from '../../state/times.ts';
import { retryJob } from '../jobs/verbs.ts';
import type { ExplainedJob } from '../jobs/verdict.tsx';
import type { ScheduleRow } from './columns.tsx';
import type { Period } from './strip.tsx';

const OUTCOMES: Record<Period['status'], string> = {
  done: 'succeeded',
  failed: 'failed',
  running: 'is running',
  pending: 'has yet to run',
  waiting: 'has yet to run',
  cancelled: 'was cancelled',
  skipped: 'was skipped',
};

function Outcome({ subject, period }: { subject: string; period: Period }) {
  const { status, jobId, lastPeriod, error, startedAt, finishedAt } = period;
  const job = usePoll<ExplainedJob>(status === 'pending' ? path`jobs/${jobId}` : undefined).data;
  const open = (
    <div class="actions">
      <a class="button" href={to.job(jobId)}>
        Open job {jobId}
      </a>
      {status === 'failed' && <Acts label="Retry" look="primary" run={() => retryJob(jobId)} />}
    </div>
  );
  return (
    <Callout tone={TONES[status]} icon={status} title={`${subject} ${OUTCOMES[status]}`} action={open}>
      {error && status !== 'done' && <p class="verbatim">{error}</p>}
      {job && <p>{inZone(job.explanation.message)}</p>}
      <p class="muted dotted">
        <span>
          Due <Time at={lastPeriod} />
        </span>
        <Ago at={lastPeriod} />
        {startedAt && finishedAt && (
          <span>
            took <Took from={startedAt} until={finishedAt} />
          </span>
        )}
      </p>
    </Callout>
  );
}

function Obstacle({ schedule: { paused, orphaned, overdue, nextRunAt } }: { schedule: ScheduleRow }) {
  if (orphaned) {
    return (
      <Callout tone="warn" icon="warning" title="It no longer fires">
        <p>It comes from code that no live server runs. Start such a server, or delete the schedule.</p>
      </Callout>
    );
  }
  if (overdue && nextRunAt) {
    return (
      <Callout tone="bad" icon="warning" title="It is overdue">
        <p>
          No server has fired the period of <Time at={nextRunAt} />. <a href={to.page('servers')}>See the servers</a>
        </p>
      </Callout>
    );
  }
  return paused ? (
    <Callout tone="warn" icon="skipped" title="It is paused">
      <p>Its periods are recorded as skipped until it is resumed.</p>
    </Callout>
  ) : null;
}

/** Answers "did it run, and if not, why?". */
export function ScheduleVerdict({ schedule }: { schedule: ScheduleRow }) {
  const [latest] = schedule.recent;
  // A skipped period is often explained by an earlier one that is stuck, and a new one must not hide a failure.
  const stuck =
    latest?.status === 'skipped' && schedule.recent.find(({ status }) => status === 'pending' || status === 'running');
  const earlier = stuck || (schedule.failing && schedule.recent.find(({ status }) => status === 'failed'));
  return (
    <section class="stack" aria-label="Verdict">
      <Obstacle schedule={schedule} />
      {latest && <Outcome subject={latest.manual ? 'The triggered run' : 'The latest period'} period={latest} />}
      {earlier && earlier !== latest && <Outcome subject="An earlier period" period={earlier} />}
    </section>
  );
}
