import type { Declaration } from '../model/declaration.ts';
import { SECOND } from '../model/duration.ts';
import { matchesPin } from '../model/run-on.ts';
import { declareSchedules } from '../schedules/declare.ts';
import type { Context } from '../store/context.ts';
import type { RowId } from '../store/database/ids.ts';
import { markIntermittent } from '../store/schedules/intermittent.ts';
import { redeclare } from '../store/servers/own.ts';
import { declareTasks } from '../store/tasks.ts';
import type { Handling, Registry } from '../engine/registry.ts';
import { TaskQueue } from '../engine/task-queue.ts';
import { hostNames } from './vitals.ts';

const RECHECK_INTERVAL = 30 * SECOND;

/** Tells the database what this server's code declares. A task is claimed only once the reaper can know its options. */
export class Declarer {
  /** The schedules that this server may fire. */
  schedules: string[] = [];
  readonly #confirmed = new Set<string>();
  #stored = 0;
  #marked = 0;
  #hosts?: string[];

  constructor(
    private readonly context: Context,
    private readonly registry: Registry,
    private readonly tags: string[],
    private readonly intermittent: boolean,
  ) {}

  declaration(handlings = [...this.registry.handlings.values()]): Declaration {
    const tasks = handlings.map((handling): Declaration['tasks'][number] => {
      const { onCrash, timeout } = handling.task.settings;
      return [
        handling.task.name,
        { once: onCrash === 'fail' || undefined, timeout, pinned: this.pinnedHere(handling) },
      ];
    });
    return {
      tasks,
      schedules: handlings.flatMap(({ schedule }) => (schedule ? [[schedule.name, schedule.digest]] : [])),
    };
  }

  /** Nothing for a task without `runOn`. */
  pinnedHere({ task }: Handling): boolean | undefined {
    const { runOn } = task.settings;
    return (
      runOn && matchesPin(runOn, { hosts: runOn.hosts.length ? (this.#hosts ??= hostNames()) : [], tags: this.tags })
    );
  }

  /** Makes the next pass store the tasks again. */
  forget(): void {
    this.#stored = 0;
  }

  /** Returns the milliseconds until it should run again. */
  async pass(serverId: RowId, queues: Map<string, TaskQueue>): Promise<number> {
    const db = this.context.store.engine;
    const handlings = [...this.registry.handlings.values()];
    if (handlings.length > this.#stored) {
      const unstored = handlings.slice(this.#stored).map(({ task }) => task);
      await declareTasks(db, unstored);
      await redeclare(db, serverId, this.declaration(handlings));
      this.#stored = handlings.length;
      for (const handling of handlings.filter(({ task }) => !queues.has(task.name))) {
        const queue = new TaskQueue(handling, this.context.clock);
        queue.eligible = this.pinnedHere(handling) !== false;
        queues.set(handling.task.name, queue);
      }
      this.context.signals.changed();
    }
    const definitions = handlings.flatMap(({ schedule }) => schedule ?? []);
    this.schedules = definitions.map(({ name }) => name);
    const isComplete = await declareSchedules(this.context, serverId, definitions, this.#confirmed);
    await markIntermittent(db, this.schedules.slice(this.#marked), this.intermittent);
    this.#marked = this.schedules.length;
    return isComplete ? RECHECK_INTERVAL : SECOND;
  }
}
