import { defineConfig } from 'vitest/config';

export default defineConfig(({ mode }) => ({
  test: {
    include: [mode === 'slow' ? 'test/**/*.slow.ts' : 'test/**/*.test.ts'],
    globalSetup: 'test/support/temporal.ts',
    // Loading Temporal's worker takes a second, which each file would pay again.
    isolate: false,
    // Most tests wait on a server, a timer or a process, and leave the cores idle.
    maxWorkers: 3,
    testTimeout: 90_000,
    hookTimeout: 90_000,
  },
}));
