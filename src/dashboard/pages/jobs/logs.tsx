import { useLayoutEffect, useRef } from 'preact/hooks';
import type { JobLogLine } from '../../../admin/index.ts';
import { counted } from '../../../model/text.ts';
import { Card } from '../../parts/layout.tsx';
import type { Wire } from '../../rest/client.ts';
import { zone } from '../../state/preferences.ts';
import { moment, wallClock } from '../../state/times.ts';

const LEVELS = { debug: 'quiet', info: 'busy', warn: 'warn', error: 'bad' };

/** It follows new lines, unless the reader has scrolled up. */
export function Logs({ lines }: { lines: Wire<JobLogLine>[] }) {
  const box = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    if (following.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [lines]);
  if (lines.length === 0) return null;
  return (
    <Card
      title="Logs"
      aside={
        <span class="muted">
          {counted(lines.length, 'line')}, {zone.value}
        </span>
      }
    >
      <div
        class="logs"
        ref={box}
        tabIndex={0}
        onScroll={({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) =>
          (following.current = scrollTop + clientHeight > scrollHeight - 8)
        }
      >
        {lines.map(({ at, attempt, level, message, fields }, place) => (
          <>
            {attempt !== (lines[place - 1]?.attempt ?? lines.at(-1)!.attempt) && <h3>Attempt {attempt}</h3>}
            <div>
              <time dateTime={at} title={moment(at)}>
                {wallClock(at)[1]}
              </time>
              <span class={`toned ${LEVELS[level]}`}>{level}</span>
              <span>
                {message} {fields !== null && <span class="muted">{JSON.stringify(fields)}</span>}
              </span>
            </div>
          </>
        ))}
      </div>
    </Card>
  );
}
