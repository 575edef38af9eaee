import { expect, test } from 'vitest';
import { runExample } from '../package/support.ts';

test("the video example passes its publication's cases", { timeout: 240_000 }, async () => {
  const { exitCode, all } = await runExample('video_ad/drill.ts', 'publish');
  expect(exitCode, all).toBe(0);
  expect(all).toMatch(/publish +lost then cancelled +cancelled +- +publish +ok/);
  expect(all).toMatch(/publish +lookup +ok/);
});
