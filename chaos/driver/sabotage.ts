/** Edits to a private copy of the engine, each of which breaks a guarantee. They show that the checker can fail. */
export const SABOTAGE = {
  /** A write no longer asks whose claim the row is under, or whether another server has finished the job meanwhile. */
  fence: [
    [/ AND server_id = \$\{idOf\(server\.id\)\} AND claim = \$\{job\.claim\}/g, ''],
    [/row\?\.claim === job\.claim && /g, 'row && '],
    [/(\$\{ownedBy\(server, job\)\}) AND status = 'running' FOR UPDATE/g, '$1 FOR UPDATE'],
  ],
  /** Servers fire a schedule without locking it, and the unique key no longer stops the second. */
  periods: [
    [/(tickrow:lock-due[^`]*) FOR UPDATE SKIP LOCKED/g, '$1'],
    [/INSERT (\/\* tickrow:period-keys)/g, 'INSERT IGNORE $1'],
  ],
  /** A claim ignores the task’s `concurrency`. */
  limits: [[/limits\.concurrency \?\? Infinity/g, 'Infinity']],
  /** The reaper takes a busy server for a dead one. */
  reaper: [[/!server\.lockHeld && /g, '']],
  /** A stopping server charges an attempt to the jobs that it aborts. */
  attempts: [[/\) return HANDED_BACK;/g, ' && false) return HANDED_BACK;']],
  /** The lines that are left as an attempt ends are dropped. */
  logs: [[/attempt\.takeOutput\(\)/g, '(ended ? undefined : attempt.takeOutput())']],
  /** Delayed jobs are left for ten seconds after their time. */
  idle: [[/(lane = \$\{PARKED_LANE\} AND lane_at <= \$\{NOW\})/g, '$1 - INTERVAL 10 SECOND']],
  /** A replay finds no `job.step` on record. */
  steps: [
    [/(tickrow:replay [^]*?WHERE job_id = \$\{idOf\(id\)\})/g, `$1 AND kind <> 'step'`],
    [/raw\('ON job_id = claimed'\)/g, `raw("ON job_id = claimed AND kind <> 'step'")`],
  ],
  /** No problem is ever listed. */
  problems: [[/found\.filter\(/g, 'found.slice(0, 0).filter(']],
} satisfies Record<string, [RegExp, string][]>;

export type Sabotage = keyof typeof SABOTAGE;
