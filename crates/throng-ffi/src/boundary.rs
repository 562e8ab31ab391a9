//! What crossing into C takes: no unwinding, errors as codes, and text that ends with a NUL.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::ThrongResult;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

#[derive(Debug)]
pub struct Failure(pub ThrongResult, pub String);

impl Failure {
    pub fn invalid(cause: impl Display) -> Self {
        Self(ThrongResult::Invalid, cause.to_string())
    }

    pub fn not_now(cause: &str) -> Self {
        Self(ThrongResult::NotNow, cause.into())
    }
}

pub fn guarded(call: impl FnOnce() -> Result<(), Failure>) -> ThrongResult {
    let outcome = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Failure(ThrongResult::Broken, format!("the library panicked: {}", text.unwrap_or_default())))
    });
    let Err(Failure(code, cause)) = outcome else { return ThrongResult::Ok };
    // A thread that is ending may have dropped it.
    LAST_ERROR.try_with(|error| error.replace(c_text(&cause))).ok();
    code
}

pub fn last_error() -> *const c_char {
    LAST_ERROR.try_with(|error| error.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// An empty slice's own pointer is not null, and leads nowhere.
pub fn c_array<T>(items: &[T]) -> *const T {
    if items.is_empty() { std::ptr::null() } else { items.as_ptr() }
}

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T, Failure> {
    argument.ok_or_else(|| Failure::invalid(format_args!("`{name}` is null")))
}

pub unsafe fn optional_text(pointer: *const c_char, name: &str) -> Result<Option<String>, Failure> {
    // SAFETY: The caller's pointer is null, or to text that ends with a NUL.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str().map(str::to_owned));
    text.transpose().map_err(|_| Failure::invalid(format_args!("`{name}` is not UTF-8")))
}

pub unsafe fn text(pointer: *const c_char, name: &str) -> Result<String, Failure> {
    // SAFETY: As the caller promised.
    required(unsafe { optional_text(pointer, name) }?, name)
}
