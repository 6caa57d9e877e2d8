import type { ServersApi, TasksApi } from './cluster/api.ts';
import type { JobsApi } from './jobs/api.ts';
import type { SchedulesReadApi } from './schedules/api.ts';
import type { Health, Stats, StatsOptions } from './stats/api.ts';

/** What an operator can ask and do. None of it needs `start()`. */
export interface Admin {
  jobs: JobsApi;
  schedules: SchedulesReadApi;
  tasks: TasksApi;
  servers: ServersApi;
  /** The whole cluster at a glance. */
  stats(options?: StatsOptions): Promise<Stats>;
  /** Never rejects, and answers within two seconds even if the database does not. */
  health(): Promise<Health>;
}
