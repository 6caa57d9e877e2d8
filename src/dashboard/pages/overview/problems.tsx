import type { Problem, Stats } from '../../../admin/index.ts';
import { counted } from '../../../model/text.ts';
import { Callout } from '../../parts/status.tsx';
import type { Wire } from '../../rest/client.ts';
import { outages } from '../../rest/poll.ts';
import { number } from '../../state/format.ts';
import { to } from '../../state/route.ts';

const LISTS: Record<Problem['code'], string> = {
  NO_LIVE_SERVER: to.page('servers'),
  SERVER_SILENT: to.page('servers'),
  NO_HANDLER: to.page('tasks'),
  PINNED_SERVER_DOWN: to.page('tasks'),
  SCHEDULE_OVERDUE: to.page('schedules', { state: 'overdue' }),
  SCHEDULE_FAILING: to.page('schedules', { state: 'failing' }),
  SCHEDULE_ORPHANED: to.page('schedules', { state: 'orphaned' }),
};

function linkOf({ code, subject, names: [name = ''], count }: Problem) {
  if (subject === 'server') return <a href={LISTS[code]}>See the servers</a>;
  if (count > 1) return <a href={LISTS[code]}>See all {number(count)}</a>;
  if (subject === 'task') return <a href={to.jobs({ task: name, status: 'pending' })}>See its jobs</a>;
  return <a href={to.schedule(name)}>See why</a>;
}

export function Problems({ stats: { problems, servers, schedules } }: { stats: Wire<Stats> }) {
  if (problems.length === 0) {
    // An old answer is no ground for reassurance.
    if (outages.value.length > 0) return null;
    const summary = `${counted(servers.live, 'live server')}, ${counted(schedules.total, 'schedule')}`;
    return (
      <Callout
        tone="good"
        icon="done"
        title="Servers and schedules are healthy"
        action={<span class="muted">{summary}</span>}
      />
    );
  }
  return (
    <section aria-label="Problems">
      <Callout
        tone="bad"
        icon="warning"
        title={`${counted(problems.length, 'problem')} ${problems.length === 1 ? 'needs' : 'need'} attention`}
      >
        {problems.map((problem) => (
          <p key={problem.code} data-row>
            {problem.message} {linkOf(problem)}
          </p>
        ))}
      </Callout>
    </section>
  );
}
