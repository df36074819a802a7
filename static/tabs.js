// Tabs that follow the arrow keys, and that a link can open.

export function makeTabs(list, onSelect) {
  const tabs = [...list.querySelectorAll("[role=tab]")];
  const nameOf = (tab) => tab.id.replace("tab-", "");
  const panelOf = (tab) => document.getElementById(tab.getAttribute("aria-controls"));

  function select(chosen) {
    for (const tab of tabs) {
      tab.ariaSelected = tab === chosen;
      tab.tabIndex = tab === chosen ? 0 : -1;
      panelOf(tab).hidden = tab !== chosen;
    }
    onSelect(panelOf(chosen));
  }

  for (const [place, tab] of tabs.entries()) {
    tab.addEventListener("click", () => {
      history.replaceState(null, "", `#${nameOf(tab)}-tab`);
      select(tab);
    });
    tab.addEventListener("keydown", (event) => {
      const next = { ArrowRight: (place + 1) % tabs.length, ArrowLeft: place - 1, Home: 0, End: -1 }[event.key];
      if (next === undefined) return;
      event.preventDefault();
      tabs.at(next).focus();
      tabs.at(next).click();
    });
  }
  select(tabs.find((tab) => location.hash === `#${nameOf(tab)}-tab`) ?? document.getElementById("tab-clustering"));
}
