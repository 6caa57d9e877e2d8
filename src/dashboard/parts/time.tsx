import { now } from '../state/clock.ts';
import { moment, relative, span, wholeSpan } from '../state/times.ts';

export const Time = ({ at, zone }: { at: string | number; zone?: string }) => {
  const iso = new Date(at).toISOString();
  return (
    <time dateTime={iso} title={iso}>
      {moment(at, zone)}
    </time>
  );
};

export const Ago = ({ at }: { at: string }) => (
  <time dateTime={at} title={moment(at)}>
    {relative(Date.parse(at) - now())}
  </time>
);

/** How far away it is, and beneath that the time itself. */
export const When = ({ at }: { at: string }) => (
  <>
    <Ago at={at} />
    <small>
      <Time at={at} />
    </small>
  </>
);

/** With no end, it counts on. */
export function Took({ from, until }: { from: string | null; until: string | null }) {
  if (!from) return null;
  return (
    <span class="nowrap">
      {until ? span(Date.parse(until) - Date.parse(from)) : wholeSpan(now() - Date.parse(from))}
    </span>
  );
}
