let ahead = 0;

/** `now` is the server's time as it wrote the page. A browser's own clock may be minutes off. */
export const setServerTime = (now) => (ahead = Date.now() - Date.parse(now));

export const onOwnClock = (serverTime) => Date.parse(serverTime) + ahead;
