import type { ScheduleDetails } from '../../../admin/index.ts';
import { withUnit, type Values } from '../../parts/fields.tsx';
import { fromInput } from '../../state/times.ts';

export type Rule = ScheduleDetails['rule'];

export const MISSED = { once: 'Run the latest', all: 'Run them all', skip: 'Skip them' };
export const OVERLAP = { skip: 'Skip the period', wait: 'Let one wait', allow: 'Run both' };

/** What the editor's fields say, as the API takes it. */
export function ruleOf(
  { kind, when, timezone, dialect, except, startAt, endAt, missed, overlap }: Values,
  before?: Rule,
) {
  return {
    ...(kind === 'every' ? { every: withUnit(when) } : { cron: when, dialect }),
    timezone,
    missed,
    overlap,
    except: except?.split('\n').filter((line) => line.trim()),
    startAt: fromInput(startAt, before?.startAt),
    endAt: fromInput(endAt, before?.endAt),
  };
}
