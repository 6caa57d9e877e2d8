import { useEffect, useMemo, useState } from 'preact/hooks';
import type { BulkProgress } from '../../../admin/index.ts';
import { counted } from '../../../model/text.ts';
import { Opens } from '../../parts/action.tsx';
import { FormDialog } from '../../parts/dialog.tsx';
import type { Notice } from '../../parts/notices.tsx';
import { Badge } from '../../parts/status.tsx';
import { sendBulk } from '../../rest/client.ts';
import { number } from '../../state/format.ts';
import type { Query } from '../../state/route.ts';
import type { JobRow } from './columns.tsx';
import { describe } from './filters.tsx';
import { CANCEL, REMOVE, RETRY, type Verb } from './verbs.ts';

interface BulkFormProps {
  verb: Verb;
  /** Without them, it is every job that the filter finds. */
  ids?: string[];
  filter: Query;
  onEnd: () => void;
}

function BulkForm({ verb, ids, filter, onEnd }: BulkFormProps) {
  const [progress, setProgress] = useState<BulkProgress | null>(null);
  const closed = useMemo(() => new AbortController(), []);
  useEffect(() => () => closed.abort(), []);

  async function submit(): Promise<Notice> {
    const body = ids ? { ids } : Object.keys(filter).length > 0 ? filter : { all: true };
    try {
      const { changed, refused, refusals } = await sendBulk(verb.name, body, setProgress, closed.signal);
      const left = refused > 0 ? ` ${number(refused)} stayed unchanged. ${refusals[0]!.message}.` : '';
      return { text: `${verb.past} ${counted(changed, 'job')}.${left}`, failed: refused > 0 };
    } catch (error) {
      if (closed.signal.aborted) return { text: 'Stopped. The jobs that were changed stay so.' };
      throw error;
    } finally {
      onEnd();
    }
  }

  const what = ids ? counted(ids.length, 'job') : `all ${filter.status ?? verb.usual} jobs`;
  const conditions = ids ? [] : describe(filter).filter(({ key }) => key !== 'status');
  return (
    <FormDialog
      title={`${verb.label} ${what}${conditions.length > 0 ? ' that match' : ''}?`}
      verb={`${verb.label} ${ids ? what : 'all'}`}
      danger={verb.risky}
      submit={submit}
    >
      {conditions.length > 0 && (
        <p>
          {conditions.map(({ key, text }) => (
            <Badge key={key}>{text}</Badge>
          ))}
        </p>
      )}
      <p>{verb.consequence}</p>
      {progress && (
        <p role="status">
          <b>{counted(progress.changed, 'job')} so far.</b> Closing this stops it.
        </p>
      )}
    </FormDialog>
  );
}

export function BulkBar({ selected, filter, clear }: { selected: JobRow[]; filter: Query; clear: () => void }) {
  const [everything, setEverything] = useState(false);
  const named = filter.status?.toLowerCase().split(',') ?? [];
  return (
    <div class="bulk" role="group" aria-label="Selection">
      <div>
        <b>{everything ? 'All matching jobs' : `${number(selected.length)} selected`}</b>
        <small>Updates are on hold</small>
      </div>
      <label class="tick-box">
        <input type="checkbox" checked={everything} onChange={() => setEverything(!everything)} /> All that match, on
        every page
      </label>
      <div class="actions">
        {[RETRY, CANCEL, REMOVE].map((verb) => {
          const ids = everything
            ? undefined
            : selected.filter(({ status }) => verb.statuses.includes(status)).map(({ id }) => id);
          const applies = ids
            ? ids.length > 0
            : named.every((status) => (verb.statuses as readonly string[]).includes(status));
          const form = () => <BulkForm verb={verb} ids={ids} filter={filter} onEnd={clear} />;
          return (
            applies && <Opens key={verb.name} label={verb.label} look={verb.risky ? 'risky' : undefined} form={form} />
          );
        })}
        <button class="bare" onClick={clear}>
          Clear
        </button>
      </div>
    </div>
  );
}
