/** @import { Frames } from './data.js' */

/**
 * The frames that a query finds, or null for an empty query. Plain text is the default because PHP
 * names are full of backslashes.
 * @param {Frames} frames
 * @param {string} query Text or `/expression/`, after an optional `file:`.
 * @returns {Uint8Array | null}
 * @throws {SyntaxError} For a bad expression.
 */
export function findFrames(frames, query) {
  const inFiles = query.startsWith('file:');
  const wanted = query.slice(inFiles ? 'file:'.length : 0).trim();
  if (!wanted) return null;
  const isExpression = wanted.length > 2 && wanted.startsWith('/') && wanted.endsWith('/');
  const pattern = new RegExp(isExpression ? wanted.slice(1, -1) : wanted.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'i');
  return Uint8Array.from(inFiles ? frames.file : frames.name, (text) => Number(pattern.test(text)));
}
