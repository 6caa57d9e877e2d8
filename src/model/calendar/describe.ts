import cronstrue from 'cronstrue';
import type { CalendarRule } from './calendar.ts';

/** A rule in plain words. */
export function describeRule(rule: CalendarRule): string {
  return rule.cron === undefined
    ? `Every ${rule.every} ms`
    : cronstrue.toString(rule.cron, { throwExceptionOnParseError: false });
}
