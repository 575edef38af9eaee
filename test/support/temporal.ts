// One Temporal server for the whole suite. Each test has a task queue of its own.
import { startDevServer } from '../../worker/dev-server.ts';

export default async function setUp(project) {
  // Otherwise each short backoff takes a second.
  const server = await startDevServer({ dynamicConfig: { 'history.timerProcessorMaxTimeShift': '50ms' } });
  project.provide('temporalAddress', server.address);
  return () => server.stop();
}
