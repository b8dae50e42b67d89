//! What `#[transform]` expands to, and the bodies of the functions that it exports.

use std::any::Any;
use std::cell::RefCell;

use rowmill_abi::{Envelope, OUTPUT_TARGET};
use serde::de::DeserializeOwned;

use crate::read::{self, Json};
use crate::{Message, Result, Rows, host};

pub trait Transform {
    type State: 'static;

    fn start(params: &[u8]) -> Result<Self::State>;

    fn run(state: &mut Self::State, message: &Message, out: &mut Rows) -> Result<()>;
}

thread_local! {
    static INPUT: RefCell<Vec<u8>> = RefCell::default();
    static OUTPUT: RefCell<Rows> = RefCell::default();
    static STATE: RefCell<Box<dyn Any>> = RefCell::new(Box::new(()));
}

pub fn params<P: DeserializeOwned>(json: &[u8]) -> Result<P> {
    Ok(read::one(&mut Json::new(json)?)?)
}

/// Makes room for the next call's input.
pub fn buffer(length: usize) -> *mut u8 {
    INPUT.with_borrow_mut(|input| {
        if input.len() < length {
            *input = vec![0; length];
        }
        input.as_mut_ptr()
    })
}

/// Makes the state from the params in the input.
pub fn start<T: Transform>(length: usize) -> u64 {
    host::report_panics();
    call(length, |params, out| {
        out.message(|_| T::start(params).map(|state| STATE.set(Box::new(state))));
    })
}

/// Runs the transform on the messages in the input.
pub fn transform<T: Transform>(length: usize) -> u64 {
    STATE.with_borrow_mut(|state| {
        let state = state.downcast_mut().expect("rowmill_start is called first");
        call(length, |mut input, out| {
            while out.records.len() < OUTPUT_TARGET
                && let Some(envelope) = Envelope::read(&mut input)
            {
                out.message(|out| T::run(state, &Message(envelope), out));
            }
        })
    })
}

/// Returns the output's address in the high half and its length in the low half.
fn call(length: usize, body: impl FnOnce(&[u8], &mut Rows)) -> u64 {
    OUTPUT.with_borrow_mut(|out| {
        out.records.clear();
        INPUT.with_borrow(|input| body(&input[..length], out));
        (out.records.as_ptr() as u64) << 32 | out.records.len() as u64
    })
}
