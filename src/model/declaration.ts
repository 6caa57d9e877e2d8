/** What a server tells the others of a task that it handles. */
export interface DeclaredTask {
  /** `onCrash: 'fail'`. */
  once?: true;
  /** In milliseconds. */
  timeout?: number;
  /** Present if the task has a `runOn`: whether this server matches it. */
  pinned?: boolean;
}

/** What the servers table holds in `declared`. These are pairs, since a name such as `__proto__` is a poor key. */
export interface Declaration {
  tasks: [name: string, task: DeclaredTask][];
  schedules: [name: string, digest: string][];
}
