import { Acts, Confirms } from '../../parts/action.tsx';
import { path, send, type Wire } from '../../rest/client.ts';
import { go, to } from '../../state/route.ts';
import { CANCEL, REMOVE, RETRY, retryJob } from './verbs.ts';
import type { ExplainedJob } from './verdict.tsx';

export function JobActions({ job: { id, status, explanation } }: { job: Wire<ExplainedJob> }) {
  const retry = () => retryJob(id);
  const cancel = () =>
    send('POST', path`jobs/${id}/cancel`).then(() =>
      status === 'running' ? `Asked job ${id} to stop.` : `Cancelled job ${id}.`,
    );
  async function remove() {
    await send('DELETE', path`jobs/${id}`);
    go(to.jobs());
    return `Deleted job ${id}.`;
  }
  const risky = [
    { ...CANCEL, run: cancel },
    { ...REMOVE, run: remove },
  ];
  return (
    <>
      {status === 'done' ? (
        <Confirms
          label="Run again"
          question={`Run job ${id} again?`}
          consequence="It has succeeded already, so its effects happen a second time."
          verb="Run again"
          run={retry}
        />
      ) : (
        (status === 'pending' ? explanation.code === 'NOT_DUE' : RETRY.statuses.includes(status)) && (
          <Acts
            label={status === 'pending' ? 'Run now' : 'Retry'}
            look={status === 'failed' ? 'primary' : undefined}
            run={retry}
          />
        )
      )}
      {risky.map(
        ({ label, statuses, consequence, run }) =>
          statuses.includes(status) && (
            <Confirms
              key={label}
              label={label}
              look="risky"
              question={`${label} job ${id}?`}
              consequence={consequence}
              verb={`${label} job`}
              run={run}
            />
          ),
      )}
    </>
  );
}
