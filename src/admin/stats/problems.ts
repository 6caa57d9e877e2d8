import { counted, listed } from '../../model/text.ts';
import type { TaskSummary } from '../cluster/api.ts';
import type { Server } from '../cluster/servers.ts';
import type { Problem } from './api.ts';

export const MOST_NAMES = 10;

export interface Named {
  names: string[];
  count: number;
}

const PROBLEMS = {
  SERVER_SILENT: ['server', 'sent no heartbeat for over 10 s, and may be busy or frozen'],
  NO_HANDLER: ['task', 'pending jobs, but no live server has the handler'],
  PINNED_SERVER_DOWN: ['task', 'pending jobs, but no live server matches runOn'],
  SCHEDULE_OVERDUE: ['schedule', 'been due for over a minute without firing'],
  SCHEDULE_FAILING: ['schedule', 'failed and not succeeded since'],
  SCHEDULE_ORPHANED: ['schedule', 'stopped firing, because no live server has the code'],
} as const;

function problemOf(code: keyof typeof PROBLEMS, { names, count }: Named): Problem[] {
  if (count === 0) return [];
  const [subject, predicate] = PROBLEMS[code];
  const who =
    count === 1 ? `The ${subject} ${listed(names)} has` : `${counted(count, subject)} (${listed(names, count)}) have`;
  return [{ code, message: `${who} ${predicate}.`, subject, names: names.slice(0, MOST_NAMES), count }];
}

const named = (items: { name: string }[]): Named => ({ names: items.map(({ name }) => name), count: items.length });

export function problemsOf(
  live: Server[],
  tasks: TaskSummary[],
  schedules: Record<'overdue' | 'failing' | 'orphaned', Named>,
): Problem[] {
  const failing = problemOf('SCHEDULE_FAILING', schedules.failing);
  // With no server, every task lacks a handler and every schedule is late. Saying so would bury the cause.
  if (live.length === 0) {
    const message = 'No server is running, so no job starts and no schedule fires.';
    return [{ code: 'NO_LIVE_SERVER', message, subject: 'server', names: [], count: 0 }, ...failing];
  }
  // Whoever paused a task knows that its jobs do not run.
  const stranded = (code: 'NO_HANDLER' | 'PINNED_SERVER_DOWN') =>
    problemOf(code, named(tasks.filter((task) => task.stranded === code && !task.paused)));
  return [
    ...problemOf('SERVER_SILENT', named(live.filter(({ state }) => state === 'silent'))),
    ...stranded('NO_HANDLER'),
    ...stranded('PINNED_SERVER_DOWN'),
    ...problemOf('SCHEDULE_OVERDUE', schedules.overdue),
    ...failing,
    ...problemOf('SCHEDULE_ORPHANED', schedules.orphaned),
  ];
}
