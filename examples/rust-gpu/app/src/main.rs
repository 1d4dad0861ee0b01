//! Searches on the GPU through the sample's base library, and checks every answer.

use std::ffi::{c_char, CStr};
use std::process::ExitCode;

const ROWS: usize = 4099;
const QUERIES: usize = 64;
const DIM: usize = 384;

#[repr(C)]
struct Problem(*const u16, *const u16, i32, i32, i32);

#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
struct Hit {
    score: f32,
    row: i32,
}

#[repr(C)]
struct Device {
    backend: [c_char; 16],
    name: [c_char; 256],
    memory: u64,
    search: Option<unsafe extern "C" fn(*const Problem, *mut Hit) -> *const c_char>,
}

#[cfg_attr(windows, link(name = "nearest", kind = "raw-dylib"))]
#[cfg_attr(unix, link(name = "nearest"))]
extern "C" {
    fn nearest_open_gpu(device: *mut Device) -> *const c_char;
    fn nearest_fill(values: *mut u16, count: usize, seed: u32);
}

fn text(pointer: *const c_char) -> Option<String> {
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}

fn embeddings(count: usize, seed: u32) -> Vec<u16> {
    let mut values = vec![0; count * DIM];
    unsafe { nearest_fill(values.as_mut_ptr(), values.len(), seed) };
    values
}

fn expected(rows: &[u16], query: &[u16]) -> Hit {
    let widen = |value: &u16| f32::from_bits(u32::from(*value) << 16);
    let scores = rows.chunks(DIM).map(|row| row.iter().zip(query).map(|(a, b)| widen(a) * widen(b)).sum());
    let hits = scores.zip(0..).map(|(score, row)| Hit { score, row });
    hits.reduce(|best, hit| if hit.score > best.score { hit } else { best }).unwrap_or_default()
}

fn main() -> ExitCode {
    let mut device = Device { backend: [0; 16], name: [0; 256], memory: 0, search: None };
    let refusal = text(unsafe { nearest_open_gpu(&mut device) });
    let (None, Some(search)) = (&refusal, device.search) else {
        eprintln!("rust-gpu needs a GPU: {}", refusal.unwrap_or_default());
        return ExitCode::from(3);
    };
    let (rows, queries, mut hits) = (embeddings(ROWS, 1), embeddings(QUERIES, 2), [Hit::default(); QUERIES]);
    let problem = Problem(rows.as_ptr(), queries.as_ptr(), ROWS as i32, QUERIES as i32, DIM as i32);
    if let Some(error) = text(unsafe { search(&problem, hits.as_mut_ptr()) }) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    if !queries.chunks(DIM).zip(hits).all(|(query, hit)| hit == expected(&rows, query)) {
        eprintln!("error: the GPU gave a wrong answer");
        return ExitCode::FAILURE;
    }
    println!("{}: all {QUERIES} answers are right", text(device.name.as_ptr()).unwrap_or_default());
    ExitCode::SUCCESS
}
