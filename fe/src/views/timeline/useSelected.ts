import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useMemo, useRef } from "react";
import { get } from "../../api/client";
import { update, usePageState } from "../../state/url";
import type { Camera } from "./camera";
import type { Selected } from "./paintTracks";
import type { Rank, Ranks } from "./ranks";
import type { Details } from "./replies";
import { fitted, formatSpan, revealing, spanOf } from "./span";

export const spanOfSelected = ({ details, rank }: Selected) => spanOf(details, rank.offset_ns);

/** The event that the address bar names. A link that gives no window opens fitted to it. */
export function useSelected(ranks: Ranks, camera: Camera) {
  const { event, event_worker = ranks.main.worker, window: inUrl } = usePageState();
  const rank = ranks.all.find(({ worker }) => worker === event_worker);
  const isAsked = !!(event && rank);
  const query = useQuery({
    queryKey: ["timeline/event", rank?.params, rank?.version, event],
    queryFn: async ({ signal }) => ({
      worker: event_worker,
      details: await get<Details>("timeline/event", { ...rank?.params, event }, signal),
    }),
    enabled: isAsked,
    placeholderData: keepPreviousData,
    gcTime: 30_000,
  });
  const selected = useMemo((): Selected | undefined => {
    const owner = isAsked && ranks.all.find(({ worker }) => worker === query.data?.worker);
    return owner && query.data ? { rank: owner, details: query.data.details } : undefined;
  }, [isAsked, ranks, query.data]);
  const current = query.isPlaceholderData ? undefined : selected;

  const isSought = useRef(false);
  const frame = useEffectEvent((target: Selected) => {
    if (!inUrl) camera.show(fitted(spanOfSelected(target)));
    else if (isSought.current) camera.glide(revealing(camera.view, spanOfSelected(target)));
    isSought.current = false;
  });
  const hasWindow = !!inUrl;
  useEffect(() => current && frame(current), [current, hasWindow]);

  /** `seeks` brings the event into view. */
  function select(owner: Rank, next: string, seeks = true) {
    const isSame = current?.rank === owner && current.details.event === next;
    if (isSame && seeks) camera.glide(revealing(camera.view, spanOfSelected(current)));
    isSought.current = seeks && !isSame;
    const worker = owner === ranks.main ? undefined : owner.worker;
    update({ event: next, event_worker: worker, window: formatSpan(camera.view) });
  }

  return { selected, select, isAsked, error: isAsked ? query.error : null };
}
