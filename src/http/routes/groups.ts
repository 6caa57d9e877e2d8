import { z } from 'zod';
import { groupQuery } from '../../admin/cluster/groups.ts';
import type { GroupQuery } from '../../admin/index.ts';
import { groupName, groupOverride } from '../../model/group.ts';
import type { Scheduler } from '../../scheduler.ts';
import { route, type Route } from '../route.ts';

// A group is named in the body, since a path cannot hold null.
const group = groupName.describe('Its name, or null for the jobs that have none');

const SWITCHES = [
  ['reset', 'Drop a group’s own limits and weight'],
  ['pause', 'Start none of a group’s jobs until it is resumed'],
  ['resume', 'End a group’s pause, and any hold on it'],
] as const;

export const groupRoutes = ({ groups }: Scheduler): Route[] => [
  route({
    operation: 'groups.list',
    method: 'get',
    path: '/tasks/:name/groups',
    summary: 'List a task’s groups',
    query: groupQuery,
    responses: { 200: '{ items, next }: a page of groups, with their backlog, lag and limits' },
    run: ({ target, query }) => groups.list(target, query as GroupQuery),
  }),
  route({
    operation: 'groups.set',
    method: 'post',
    path: '/tasks/:name/groups/set',
    summary: 'Give a group its own limits or weight. A null goes back to the task’s, and what is left out stays',
    body: groupOverride.extend({ group }),
    responses: { 204: 'Done' },
    run({ target, body: { group, ...override }, note }) {
      note({ group, override });
      return groups.set(target, group, override);
    },
  }),
  ...SWITCHES.map(([verb, summary]) =>
    route({
      operation: `groups.${verb}`,
      method: 'post',
      path: `/tasks/:name/groups/${verb}`,
      summary,
      body: z.strictObject({ group }),
      responses: { 204: 'Done' },
      run({ target, body, note }) {
        note(body);
        return groups[verb](target, body.group);
      },
    }),
  ),
];
