import { z } from 'zod';
import { groupName, groupOverride, unpadded } from '../../model/group.ts';
import { pageOptions, readCursor, writeCursor } from '../../model/page.ts';
import { choice, validate } from '../../model/validate.ts';
import { listGroups } from '../../store/admin/groups.ts';
import type { Context } from '../../store/context.ts';
import type { Session } from '../../store/database/session.ts';
import { pauseGroup, resetGroup, setGroup } from '../../store/groups.ts';
import type { GroupsApi } from './api.ts';
import { nameOfTask } from './tasks.ts';

export const groupQuery = z.strictObject({
  search: z.string().trim().max(255).optional().describe('Text within the name, in any letter case'),
  sort: choice(['backlog', 'lag'])
    .default('backlog')
    .describe('Which comes first: the largest backlog or the longest wait'),
  ...pageOptions,
});

const anOverride = groupOverride.refine(
  (override) => Object.values(override).some((value) => value !== undefined),
  'expected concurrency, rateLimit or weight',
);

export function createGroups({ store, signals }: Context): GroupsApi {
  const db = store.client;
  const change =
    (verb: string, write: (db: Session, task: string, group: string, override: unknown) => Promise<void>) =>
    async (task: string | { name: string }, group: unknown, override?: unknown) => {
      await write(
        db,
        nameOfTask(task, `groups.${verb}`),
        validate(groupName, group, `groups.${verb}: group`),
        override,
      );
      signals.changed();
    };

  return {
    async list(task, query = {}) {
      const { limit, cursor, ...options } = validate(groupQuery, query, 'groups.list');
      const offset = readCursor(z.int().min(0), cursor) ?? 0;
      const rows = await listGroups(db, nameOfTask(task, 'groups.list'), { ...options, offset, limit: limit + 1 });
      return {
        items: rows.slice(0, limit).map((row) => ({ ...row, name: unpadded(row.name) || null })),
        next: rows.length > limit ? writeCursor(offset + limit) : null,
      };
    },
    set: change('set', (db, task, group, given) =>
      setGroup(db, task, group, validate(anOverride, given, 'groups.set')),
    ),
    reset: change('reset', resetGroup),
    pause: change('pause', (db, task, group) => pauseGroup(db, task, group, true)),
    resume: change('resume', (db, task, group) => pauseGroup(db, task, group, false)),
  };
}
