const OTHER_TASKS = '(other)';

/** Labels the first `most` tasks by name, since an application may make up names without end. */
export function createTaskLabel(most: number): (task: string) => string {
  const named = new Set<string>();
  return (task) => {
    if (named.size < most) named.add(task);
    return named.has(task) ? task : OTHER_TASKS;
  };
}
