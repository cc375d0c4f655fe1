import { App } from './app.js';
import { decode } from './data.js';
import { byId } from './dom.js';

const notice = byId('notice', HTMLElement);
try {
  const data = await decode(byId('data', HTMLScriptElement).text);
  byId('report', HTMLElement).hidden = false;
  new App(data).start();
  notice.hidden = true;
} catch (error) {
  notice.textContent = `This report could not be shown (${error}). The file may be cut short, or the browser too old.`;
  throw error;
}
