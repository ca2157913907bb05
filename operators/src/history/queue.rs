//! A queue whose middle may go to disk, for the window of a key with very many events.

use std::collections::VecDeque;

use shardmill_kernels::history::{Item, Queue};

use crate::Held;

/// When the back has so many bytes, its older half moves to the middle.
const BACK_BYTES: usize = 256 << 10;

/// A short one is all in `back`.
#[derive(Default)]
pub(super) struct SpillingQueue {
    front: VecDeque<Item>,
    middle: VecDeque<Held<VecDeque<Item>>>,
    back: VecDeque<Item>,
    back_bytes: usize,
}

impl SpillingQueue {
    #[inline]
    fn fill_front(&mut self) {
        if self.front.is_empty()
            && let Some(page) = self.middle.pop_front()
        {
            self.front = page.take();
        }
    }

    #[inline]
    fn fill_back(&mut self) {
        if self.back.is_empty()
            && let Some(page) = self.middle.pop_back()
        {
            self.back = page.take();
            self.back_bytes = self.back.iter().map(Item::bytes).sum();
        }
    }
}

impl Queue for SpillingQueue {
    #[inline]
    fn push_back(&mut self, item: Item) {
        self.back_bytes += item.bytes();
        self.back.push_back(item);
        if self.back_bytes >= BACK_BYTES && self.back.len() > 1 {
            let page: VecDeque<Item> = self.back.drain(..self.back.len() / 2).collect();
            let bytes = page.iter().map(Item::bytes).sum();
            self.back_bytes -= bytes;
            self.middle.push_back(Held::new(page, bytes));
        }
    }

    #[inline]
    fn front(&mut self) -> Option<&Item> {
        self.fill_front();
        self.front.front().or(self.back.front())
    }

    #[inline]
    fn back(&mut self) -> Option<&Item> {
        self.fill_back();
        self.back.back().or(self.front.back())
    }

    #[inline]
    fn pop_front(&mut self) -> Option<Item> {
        self.fill_front();
        self.front.pop_front().or_else(|| self.back.pop_front().inspect(|item| self.back_bytes -= item.bytes()))
    }

    #[inline]
    fn pop_back(&mut self) -> Option<Item> {
        self.fill_back();
        self.back.pop_back().inspect(|item| self.back_bytes -= item.bytes()).or_else(|| self.front.pop_back())
    }

    fn clear(&mut self) {
        self.front.clear();
        self.middle.clear();
        self.back.clear();
        self.back_bytes = 0;
    }
}
