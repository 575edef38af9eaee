import { cp, readdir } from 'node:fs/promises';

export async function drawFrames({ from }, { workspace }) {
  await cp(from, workspace, { recursive: true });
  return { files: await readdir(from) };
}
