// Keeps the page of a run up to date, without loading it again.

const POLL_MS = 1000;
// A run rewrites the file every few seconds, even when no status has changed.
const SILENCE_MS = 30000;

// What a run may change: the heartbeat, which a finished page lacks, and the elements marked `data-live`.
function snapshot() {
  const parts = [...document.querySelectorAll("[data-live]")];
  return {
    run: document.body.dataset.run,
    heartbeat: document.body.dataset.heartbeat,
    parts: new Map(parts.map(({ id, dataset, innerHTML }) => [id, { status: dataset.status, innerHTML }])),
  };
}

// A page opened from a disk may not fetch a file. So a hidden frame loads the newer file, and posts its snapshot.
function followRun(onChange) {
  let shown = snapshot();
  let lastHeard = Math.min(Number(shown.heartbeat), Date.now());
  let frame;

  function poll() {
    const isSilent = Date.now() - lastHeard > SILENCE_MS;
    const since = new Date(Number(shown.heartbeat)).toLocaleString();
    const warning = `No news since ${since}: the run has probably been killed. Amber tables may not have finished.`;
    document.body.classList.toggle("silent", isSilent);
    byId("silence").hidden = !isSilent;
    if (isSilent && byId("silence").textContent !== warning) byId("silence").textContent = warning;
    if (isSilent) document.title = `No news since ${since}`;
    frame?.remove();
    frame = Object.assign(document.createElement("iframe"), { hidden: true, name: "poll", src: `?${Date.now()}` });
    frame.addEventListener("load", () => setTimeout(() => shown.heartbeat && poll(), POLL_MS * (isSilent ? 10 : 1)));
    document.body.append(frame);
  }

  addEventListener("message", ({ source, data: newer }) => {
    if (source !== frame.contentWindow) return;
    // Another run has taken the file over, and may have another graph.
    if (newer.run !== shown.run) return location.reload();
    if (newer.heartbeat === shown.heartbeat) return;
    for (const [id, { status, innerHTML }] of newer.parts) {
      if (id !== "title" && shown.parts.get(id).innerHTML === innerHTML) continue;
      byId(id).innerHTML = innerHTML;
      if (status) byId(id).dataset.status = status;
    }
    [shown, lastHeard] = [newer, Date.now()];
    document.body.classList.remove("silent");
    byId("silence").hidden = true;
    onChange();
  });
  poll();
}
