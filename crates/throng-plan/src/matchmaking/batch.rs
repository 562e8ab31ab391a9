//! One pass along a zone's line: who gets in, and to which instance.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use super::judge::{Distances, Judge, Load};
use super::zone::{Party, Turn, ZoneState};
use super::{Decision, Settings};

/// The instance for each request that gets a seat. Opens instances as they are needed.
pub(super) fn plan(
    zone: &mut ZoneState,
    may_enter: &[bool],
    judge: &Judge,
    settings: &Settings,
    decisions: &mut Vec<Decision>,
) -> BTreeMap<Turn, u32> {
    let party_size = settings.party_size.min(zone.limits.capacity / 2);
    let mut batch = Batch {
        zone,
        may_enter,
        judge,
        decisions,
        party_size,
        offers: Vec::new(),
        loads: Vec::new(),
        idle: VecDeque::new(),
        admitted: BTreeMap::new(),
    };
    batch.offer_busy_instances();
    batch.admit_parties_that_are_sure_of_a_seat();
    batch.admit_in_order();
    batch.swap_lone_joiners();
    batch.admitted.into_iter().map(|(place, offer)| (batch.zone.line[place].turn, batch.offers[offer].number)).collect()
}

/// An instance that takes part in a batch.
struct Offer {
    number: u32,
    room: u32,
    /// How much of the room is kept for parties that are still gathering.
    kept: u32,
}

/// Requests that go together, by their places in line.
struct Group {
    places: Vec<usize>,
    /// The offer that has the rest of their party.
    home: Option<usize>,
    /// The seats to keep for members who have yet to come.
    expected: u32,
}

struct Batch<'a> {
    zone: &'a mut ZoneState,
    /// For each place in line.
    may_enter: &'a [bool],
    judge: &'a Judge,
    decisions: &'a mut Vec<Decision>,
    party_size: u32,
    offers: Vec<Offer>,
    /// One for each offer.
    loads: Vec<Load>,
    /// The empty extra instances that are not on offer.
    idle: VecDeque<u32>,
    /// From a place in line to an offer.
    admitted: BTreeMap<usize, usize>,
}

impl Batch<'_> {
    /// Empty extra instances are left out until they are needed. Being the least used they would otherwise be chosen
    /// first, and never close.
    fn offer_busy_instances(&mut self) {
        for number in self.zone.instances.keys().copied().collect::<Vec<_>>() {
            if self.zone.instances[&number].load.seats > 0 || number < self.zone.limits.instances_min {
                self.offer(number);
            } else {
                self.idle.push_back(number);
            }
        }
        for party in self.zone.gathering.keys().map(|code| &self.zone.parties[code]) {
            if let Some(home) = self.home_of(party) {
                self.offers[home].kept += self.party_size.saturating_sub(party.seats);
            }
        }
    }

    fn offer(&mut self, number: u32) {
        let load = self.zone.instances[&number].load;
        self.offers.push(Offer { number, room: self.zone.limits.capacity.saturating_sub(load.seats), kept: 0 });
        self.loads.push(load);
    }

    /// Brings in an empty extra instance, or else opens one, if the zone allows another.
    fn offer_another(&mut self) -> bool {
        if self.offers.len() >= self.zone.limits.instances_max as usize {
            return false;
        }
        self.idle.pop_front().or_else(|| self.zone.open(self.decisions)).map(|number| self.offer(number)).is_some()
    }

    fn room(&self) -> usize {
        self.offers.iter().map(|offer| offer.room as usize).sum()
    }

    fn home_of(&self, party: &Party) -> Option<usize> {
        let number = party.home()?;
        self.offers.iter().position(|offer| offer.number == number)
    }

    /// The group that this place in line leads. A party without seats enters as one, at the turn of its first member.
    fn group_at(&self, place: usize) -> Option<Group> {
        let request = &self.zone.line[place];
        let party = request.party.as_ref().map(|code| &self.zone.parties[code]);
        let home = party.and_then(|party| self.home_of(party));
        match party.filter(|_| home.is_none()) {
            _ if self.admitted.contains_key(&place) || !self.may_enter[place] => None,
            None => Some(Group { places: vec![place], home, expected: 0 }),
            Some(party) => (party.waiting.first() == Some(&request.turn)).then(|| Group {
                places: party.waiting.iter().map(|&turn| self.zone.place_of(turn)).collect(),
                home,
                expected: self.party_size.saturating_sub(party.waiting.len() as u32),
            }),
        }
    }

    /// Opens all that the head of the line needs, so that a burst spreads over it, and seats the parties there first:
    /// lone joiners can fill the gaps between parties, but not the other way round.
    fn admit_parties_that_are_sure_of_a_seat(&mut self) {
        let (mut parties, mut wanted, mut room) = (Vec::new(), 0, self.room());
        let mut homecomers = vec![0; self.offers.len()];
        for place in 0..self.zone.line.len() {
            let Some(group) = self.group_at(place) else { continue };
            if let Some(home) = group.home {
                homecomers[home] += 1;
                if homecomers[home] > self.offers[home].room {
                    continue;
                }
            }
            wanted += group.places.len();
            while wanted > room && self.offer_another() {
                room = self.room();
            }
            if wanted > room {
                break;
            }
            if self.zone.line[place].party.is_some() {
                parties.push(group);
            }
        }
        parties.sort_by_key(|group| (group.home.is_none(), Reverse(group.places.len())));
        for group in &parties {
            self.admit(group);
        }
    }

    fn admit_in_order(&mut self) {
        for place in 0..self.zone.line.len() {
            let is_full = self.offers.iter().all(|offer| offer.room == 0);
            if is_full && self.offers.len() >= self.zone.limits.instances_max as usize {
                return;
            }
            if let Some(group) = self.group_at(place)
                && !self.admit(&group)
                && group.home.is_none()
            {
                // Seats that come free one at a time would all go to those behind a party, so one instance saves up for it.
                let roomiest = self.offers.iter_mut().min_by_key(|offer| Reverse(offer.room));
                roomiest.expect("instance 0 is always on offer").room = 0;
            }
        }
    }

    fn admit(&mut self, group: &Group) -> bool {
        let size = group.places.len() as u32;
        let chosen = match group.home {
            Some(home) => (self.offers[home].room >= size).then_some(home),
            None => {
                let is_ample = |offer: &Offer| offer.room >= size + group.expected + offer.kept;
                self.cheapest(group, is_ample)
                    .or_else(|| self.offer_another().then(|| self.offers.len() - 1))
                    .or_else(|| self.cheapest(group, |offer| offer.room >= size))
            }
        };
        let Some(chosen) = chosen else { return false };
        let offer = &mut self.offers[chosen];
        offer.room -= size;
        offer.kept = (offer.kept + group.expected).saturating_sub(group.home.map_or(0, |_| size));
        self.loads[chosen].seats += size;
        self.admitted.extend(group.places.iter().map(|&place| (place, chosen)));
        true
    }

    fn cheapest(&self, group: &Group, allows: impl Fn(&Offer) -> bool) -> Option<usize> {
        self.judge.cheapest(&self.distances(&group.places), &self.loads, |offer| allows(&self.offers[offer]))
    }

    fn distances(&self, places: &[usize]) -> Vec<&Distances> {
        places.iter().map(|&place| &self.zone.line[place].distances).collect()
    }

    fn swap_lone_joiners(&mut self) {
        let lone = self.admitted.iter().filter(|(place, _)| self.zone.line[**place].party.is_none());
        let (places, mut chosen): (Vec<usize>, Vec<usize>) = lone.unzip();
        self.judge.swap(&self.distances(&places), &self.loads, &mut chosen);
        self.admitted.extend(places.into_iter().zip(chosen));
    }
}
