import { useEffect, useState } from 'preact/hooks';
import type { Values } from '../../parts/fields.tsx';
import { Time } from '../../parts/time.tsx';
import { send } from '../../rest/client.ts';
import { ruleOf, type Rule } from './rule.ts';

const TYPING_PAUSE = 200;

/** What the server makes of the rule as it stands. `values` is null until the first keystroke. */
export function Preview({ values, before }: { values: Values | null; before?: Rule }) {
  const [answer, setAnswer] = useState<{ description: string; nextRuns?: string[]; timezone?: string } | null>(null);
  useEffect(() => {
    let isCurrent = true;
    async function ask() {
      const rule = values ? values.when && ruleOf(values, before) : before;
      return rule ? send<NonNullable<typeof answer>>('POST', 'preview', { ...rule, count: 3 }) : null;
    }
    const timer = setTimeout(() => {
      void ask()
        .catch(({ message }: Error) => ({ description: message }))
        .then((found) => isCurrent && setAnswer(found));
    }, TYPING_PAUSE);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [values]);
  return (
    <div class="preview" role="status">
      <span class={!answer ? 'muted' : answer.nextRuns ? undefined : 'toned bad'}>
        {answer?.description ?? 'Its meaning and next runs appear here.'}
      </span>
      <small class="dotted">
        {answer?.nextRuns?.map((at) => (
          <Time key={at} at={at} zone={answer.timezone} />
        ))}
      </small>
    </div>
  );
}
