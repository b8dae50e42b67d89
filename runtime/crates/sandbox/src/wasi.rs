//! As much of WASI preview 1 as a language's runtime needs: no files, network or environment.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use wasmtime::{Caller, ExternType, Linker, Result, Val, bail};

use crate::imports::{INFO, MAX_TEXT_BYTES, log, memory, slice};
use crate::state::State;

const WASI: &str = "wasi_snapshot_preview1";

const SUCCESS: i32 = 0;
const BAD_DESCRIPTOR: i32 = 8;
const NOT_SUPPORTED: i32 = 52;

const STDOUT: u32 = 1;
const STDERR: u32 = 2;
const REALTIME: u32 = 0;

/// A guest cannot be interrupted inside a call to the host, so each call does little.
const MAX_BUFFERS: u32 = 64;
const MAX_RANDOM_BYTES: u32 = 1 << 20;

type Guest<'a> = Caller<'a, State>;

/// Defines every WASI function that `module` imports. Those not written here answer with an error.
pub fn define(linker: &mut Linker<State>, module: &wasmtime::Module) -> Result<()> {
    linker.allow_shadowing(true);
    for import in module.imports().filter(|import| import.module() == WASI) {
        let ExternType::Func(signature) = import.ty() else { continue };
        let answer = match import.name() {
            "args_get" | "environ_get" | "sched_yield" => SUCCESS,
            name if name.starts_with("fd_") => BAD_DESCRIPTOR,
            _ => NOT_SUPPORTED,
        };
        linker.func_new(WASI, import.name(), signature, move |_, _, results| {
            results.fill(Val::I32(answer));
            Ok(())
        })?;
    }
    linker.func_wrap(WASI, "args_sizes_get", no_strings)?;
    linker.func_wrap(WASI, "environ_sizes_get", no_strings)?;
    linker.func_wrap(WASI, "clock_time_get", clock_time_get)?;
    linker.func_wrap(WASI, "random_get", random_get)?;
    linker.func_wrap(WASI, "fd_write", fd_write)?;
    linker.func_wrap(WASI, "poll_oneoff", poll_oneoff)?;
    linker.func_wrap(WASI, "proc_exit", |status: u32| -> Result<()> {
        bail!("the transform exited with status {status}")
    })?;
    Ok(())
}

fn answer(guest: &mut Guest, address: u32, bytes: &[u8]) -> Result<i32> {
    slice(memory(guest)?.0, address, bytes.len() as u32)?.copy_from_slice(bytes);
    Ok(SUCCESS)
}

fn no_strings(mut guest: Guest, count: u32, bytes: u32) -> Result<i32> {
    answer(&mut guest, count, &[0; 4])?;
    answer(&mut guest, bytes, &[0; 4])
}

fn clock_time_get(mut guest: Guest, clock: u32, _precision: u64, nanos: u32) -> Result<i32> {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let time = match clock {
        REALTIME => SystemTime::UNIX_EPOCH.elapsed()?,
        _ => START.elapsed(),
    };
    // Go takes a monotonic time of 0 for a broken clock.
    answer(&mut guest, nanos, &(time.as_nanos().max(1) as u64).to_le_bytes())
}

fn random_get(mut guest: Guest, address: u32, length: u32) -> Result<i32> {
    if length > MAX_RANDOM_BYTES {
        return Ok(NOT_SUPPORTED);
    }
    getrandom::fill(slice(memory(&mut guest)?.0, address, length)?)?;
    Ok(SUCCESS)
}

/// No event has happened, so a sleeping guest spins, and `transform.timeout` covers its sleep.
fn poll_oneoff(mut guest: Guest, _in: u32, _out: u32, _count: u32, events: u32) -> Result<i32> {
    answer(&mut guest, events, &[0; 4])
}

fn fd_write(mut guest: Guest, file: u32, buffers: u32, count: u32, written: u32) -> Result<i32> {
    if file != STDOUT && file != STDERR {
        return Ok(BAD_DESCRIPTOR);
    }
    let (memory, state) = memory(&mut guest)?;
    let mut line = Vec::new();
    // Standard error waits for the call's end: after a trap it is the reason, which may quote the message.
    let text = if file == STDERR { &mut state.stderr } else { &mut line };
    let mut total = 0_u32;
    let list = slice(memory, buffers, 8 * count.min(MAX_BUFFERS))?.to_vec();
    for buffer in list.as_chunks().0.iter().copied().map(u64::from_le_bytes) {
        let bytes = slice(memory, buffer as u32, (buffer >> 32) as u32)?;
        text.extend(bytes.iter().take(MAX_TEXT_BYTES - text.len()));
        total = total.saturating_add(bytes.len() as u32);
    }
    log(INFO, &line);
    answer(&mut guest, written, &total.to_le_bytes())
}
