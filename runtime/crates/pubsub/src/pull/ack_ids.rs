//! A lease's ack ids, which never keep much more memory than their own once some have left.

use std::sync::Arc;

use bytes::Bytes;
use rowmill_engine::chunk::extract;

pub struct AckIds {
    list: Arc<Vec<Bytes>>,
    /// How many ids their buffer was made for. `None` while they are slices of a response.
    capacity: Option<usize>,
}

impl AckIds {
    pub fn new(list: Vec<Bytes>) -> Self {
        Self { list: Arc::new(list), capacity: None }
    }

    pub fn take(&mut self, positions: &[usize]) -> Self {
        let mut taken = Self::new(extract(Arc::make_mut(&mut self.list), positions));
        taken.compact();
        self.compact();
        taken
    }

    /// For a call, which may outlast the messages.
    pub fn share(&mut self) -> Arc<Vec<Bytes>> {
        self.compact();
        self.list.clone()
    }

    /// Copies them only when half have left, so that many takes cost little.
    fn compact(&mut self) {
        if self.capacity.is_none_or(|capacity| self.list.len() <= capacity / 2) {
            let mut joined = Bytes::from(self.list.concat());
            self.list = Arc::new(self.list.iter().map(|id| joined.split_to(id.len())).collect());
            self.capacity = Some(self.list.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_keep_their_order_and_let_go_of_their_response() {
        let response = Bytes::from_iter(0..100);
        let mut ids = AckIds::new((0..100).map(|at| response.slice(at..=at)).collect());
        let mut buffers = Vec::new();
        for first in 0..49 {
            let mut taken = ids.take(&[0, ids.list.len() - 1]);
            assert!(response.is_unique());
            assert_eq!(taken.share().concat(), [first, 99 - first]);
            buffers.push(ids.capacity.unwrap());
        }
        assert_eq!(ids.share().concat(), [49, 50]);
        buffers.dedup();
        assert_eq!(buffers, [98, 48, 24, 12, 6, 2]);
    }
}
