"""Recognises an image and applies the access policy, for the agent and for the commands alike."""

import time
from collections.abc import Callable

from agent.access.policy import DENIAL_MESSAGES, AccessPolicy
from agent.access.recognizer import CandidateList, Recognizer
from agent.config import Config
from agent.gallery.cache import GalleryCache
from agent.gallery.revocations import RevocationCache
from agent.messages.decision import RecognitionResult
from crossvein.arrays import Array
from crossvein.errors import UnusableImage


class Authenticator:
    def __init__(
        self,
        config: Config,
        is_live: bool = False,
        revocations: RevocationCache | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.recognizer = Recognizer(config.recognition, config.data)
        self.policy = AccessPolicy(config, is_live, revocations or RevocationCache(), clock)

    def authenticate_image(
        self, gallery: GalleryCache, image: Array, claimed_person: str | None = None
    ) -> RecognitionResult:
        """Identify the finger, or verify it against `claimed_person`. Raises `UnknownPersonError`."""
        if reason := self.policy.get_mode_denial_reason(claimed_person):
            return self.create_denial(reason)
        try:
            candidate_list = self.recognizer.find_candidates(gallery, image, claimed_person)
        except UnusableImage as error:
            return RecognitionResult.create_retry(error.reason, self.recognizer.matcher)
        fields: dict[str, object] = {"threshold": candidate_list.threshold}
        if candidate_list.candidates:
            score, reference, position = candidate_list.candidates[0]
            fields |= {"score": score, "best_candidate": (reference.capture_id, position)}
            if score >= candidate_list.threshold:
                return self._authorize_candidate(gallery, candidate_list).model_copy(update=fields)
        if self.policy.is_excluded(gallery.catalog):
            reason = "excluded"
        elif not candidate_list.is_complete:
            reason = "rebuilding"
        elif not candidate_list.candidates:
            reason = "nobody_enrolled"
        return self.create_denial(reason).model_copy(update=fields)

    def create_denial(self, reason: str | None) -> RecognitionResult:
        """Return a `no_match` result. A `reason` of None means a score below the threshold."""
        message = reason and DENIAL_MESSAGES[reason]
        return RecognitionResult(
            outcome="no_match", reason=reason, message=message, matcher=self.recognizer.matcher
        )

    def _authorize_candidate(self, cache: GalleryCache, candidate_list: CandidateList) -> RecognitionResult:
        metadata = candidate_list.candidates[0].reference.metadata
        person = cache.catalog.people[metadata.person_id]
        if reason := self.policy.get_denial_reason(cache.gallery, candidate_list):
            fields = {
                "refused_person": person.name,
                "refused_person_id": person.person_id,
                "refused_finger": metadata.finger,
            }
            return self.create_denial(reason).model_copy(update=fields)
        # A panel would take a shared number for whichever of its holders it knows.
        is_shared = person.credential_number in cache.catalog.people_by_credential.shared_keys
        return RecognitionResult(
            outcome="match",
            person=person.name,
            person_id=person.person_id,
            finger=metadata.finger,
            credential_number=None if is_shared else person.credential_number,
            matcher=self.recognizer.matcher,
        )
