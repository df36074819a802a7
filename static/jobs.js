// The job list.

import { byId, root } from "./api.js";
import { follow } from "./live.js";

byId("open-job").addEventListener("submit", (event) => {
  event.preventDefault();
  location.assign(`${root}/jobs/${byId("job-id").value.trim().toLowerCase()}`);
});
follow();
