/** The pages in the header. `key` is what follows `g` in the shortcut. */
export const SECTIONS = [
  { page: '', title: 'Overview', key: 'o' },
  { page: 'jobs', title: 'Jobs', key: 'j' },
  { page: 'schedules', title: 'Schedules', key: 's' },
  { page: 'tasks', title: 'Tasks', key: 't' },
  { page: 'servers', title: 'Servers', key: 'v' },
  { page: 'locks', title: 'Locks', key: 'l' },
];
