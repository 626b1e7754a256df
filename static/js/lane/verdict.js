export const isActive = (lane) => lane.status === "queued" || lane.status === "running";
