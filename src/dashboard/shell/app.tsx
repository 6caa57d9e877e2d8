import type { FunctionComponent } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import { JobPage } from '../pages/jobs/job.tsx';
import { JobsPage } from '../pages/jobs/list.tsx';
import { LocksPage } from '../pages/locks.tsx';
import { OverviewPage } from '../pages/overview/overview.tsx';
import { SchedulesPage } from '../pages/schedules/list.tsx';
import { SchedulePage } from '../pages/schedules/schedule.tsx';
import { ServersPage } from '../pages/servers.tsx';
import { TasksPage } from '../pages/tasks.tsx';
import { closeDialog, dialog } from '../parts/dialog.tsx';
import { Empty, Heading, Loaded } from '../parts/layout.tsx';
import { Notices } from '../parts/notices.tsx';
import { Callout } from '../parts/status.tsx';
import { outages, usePoll } from '../rest/poll.ts';
import { access, token, type Role } from '../rest/session.ts';
import { route } from '../state/route.ts';
import { Header } from './header.tsx';
import { Denied, SignIn } from './sign-in.tsx';

const PAGES = new Map<string, FunctionComponent<{ name: string }>>([
  ['', OverviewPage],
  ['jobs', JobsPage],
  ['jobs/', JobPage],
  ['schedules', SchedulesPage],
  ['schedules/', SchedulePage],
  ['tasks', TasksPage],
  ['servers', ServersPage],
  ['locks', LocksPage],
]);

const NoSuchPage = () => (
  <>
    <Heading title="Not found" />
    <Empty title="The dashboard has no such page">
      <a href="#/">Go to the overview</a>
    </Empty>
  </>
);

function Outage() {
  const [error] = outages.value;
  const title =
    error?.code === 'NO_ANSWER'
      ? 'The server cannot be reached'
      : error?.status === 503
        ? 'The database is not available'
        : 'The server ran into an error';
  return (
    <div class="outage" role="alert">
      {error && (
        <Callout tone="bad" icon="warning" title={title}>
          <p>{error.message}</p>
          <p class="muted">What you see may be out of date. The dashboard keeps trying.</p>
        </Callout>
      )}
    </div>
  );
}

function Introduction() {
  const me = usePoll<{ role: Role }>('me');
  useEffect(() => void (me.data && (access.value = me.data.role)), [me.data]);
  return (
    <main>
      <Outage />
      <Loaded from={me}>{() => null}</Loaded>
    </main>
  );
}

function Dashboard() {
  const { page, name, query } = route.value;
  const Page = PAGES.get(name ? `${page}/` : page) ?? NoSuchPage;
  const main = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    closeDialog();
    main.current!.focus({ preventScroll: true });
  }, [page, name]);
  useLayoutEffect(() => void scrollTo(0, 0), [page, name, query.cursor]);
  return (
    <>
      <Header />
      <main ref={main} tabIndex={-1}>
        <Outage />
        <Page key={name} name={name} />
      </main>
      {dialog.value}
      <Notices />
    </>
  );
}

export function App() {
  if (access.value === 'unknown') return <Introduction key={token.value} />;
  if (access.value === 'no-token') return <SignIn />;
  return access.value === 'denied' ? <Denied /> : <Dashboard />;
}
