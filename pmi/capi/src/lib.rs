#![doc = include_str!("../README.md")]

mod args;
mod dispatch;
mod session;

use std::ffi::{c_int, c_void};

use oxmpi_pmi::client::library::{KeyValue, MAX_PORT_NAME};
use oxmpi_pmi::{Command, Pair, Spawn};

use args::{Array, Code, Out, Outcome, Text};
use dispatch::forward;
use session::Session;

/// Exports functions that need `PMI_Init`. Each body is the built-in client's answer.
macro_rules! exports {
    ($($name:ident($($arg:ident: $type:ty),*) |$session:pat_param| $body:block)+) => {$(
        /// See `pmi.h`.
        #[unsafe(no_mangle)]
        extern "C" fn $name($($arg: $type),*) -> c_int {
            if let Some(library) = dispatch::other() {
                // SAFETY: the library has the PMI-1 interface, and the arguments are our caller's.
                return unsafe { forward!(library, $name($($arg: $type),*)) };
            }
            let body = |$session: &mut Session| -> Outcome { $body };
            dispatch::code(dispatch::session().as_mut().ok_or(Code::Fail).and_then(body))
        }
    )+};
}

exports! {
    PMI_Get_size(size: Out<c_int>) |s| { size.set_number(s.client.size()) }
    PMI_Get_rank(rank: Out<c_int>) |s| { rank.set_number(s.client.rank()) }
    PMI_Get_universe_size(size: Out<c_int>) |s| { size.set_number(s.client.universe_size()?) }
    PMI_Get_appnum(appnum: Out<c_int>) |s| { appnum.set_number(s.client.appnum()?) }
    PMI_Get_id(id: Out<u8>, room: c_int) |s| { id.set_string(s.client.job_name()?, room) }
    PMI_Get_kvs_domain_id(id: Out<u8>, room: c_int) |s| { id.set_string(s.client.job_name()?, room) }
    PMI_Get_id_length_max(length: Out<c_int>) |s| { length.set_number(s.client.limits()?.name) }
    PMI_Barrier() |s| { Ok(s.client.barrier()?) }
    PMI_Get_clique_size(size: Out<c_int>) |s| { size.set_number(s.clique()?.len()) }
    PMI_Get_clique_ranks(ranks: Out<c_int>, room: c_int) |s| { ranks.fill(&s.clique()?, room) }

    PMI_KVS_Get_my_name(space: Out<u8>, room: c_int) |s| { space.set_string(s.client.job_name()?, room) }
    PMI_KVS_Get_name_length_max(length: Out<c_int>) |s| { length.set_number(s.client.limits()?.name) }
    PMI_KVS_Get_key_length_max(length: Out<c_int>) |s| { length.set_number(s.client.limits()?.key) }
    PMI_KVS_Get_value_length_max(length: Out<c_int>) |s| { length.set_number(s.client.limits()?.value) }
    PMI_KVS_Create(space: Out<u8>, room: c_int) |s| { space.set_string(s.create(), room) }
    PMI_KVS_Destroy(space: Text) |s| { s.destroy(space) }
    PMI_KVS_Put(space: Text, key: Text, value: Text) |s| { s.put(space, key, value) }
    // Each put has been sent already.
    PMI_KVS_Commit(space: Text) |s| { s.prefix(space).map(drop) }
    PMI_KVS_Get(space: Text, key: Text, value: Out<u8>, room: c_int) |s| {
        value.set_string(s.get(space, key)?, room)
    }
    PMI_KVS_Iter_first(space: Text, key: Out<u8>, key_room: c_int, value: Out<u8>, value_room: c_int) |s| {
        set_pair(s.next(space, None)?, (&key, key_room), (&value, value_room))
    }
    PMI_KVS_Iter_next(space: Text, key: Out<u8>, key_room: c_int, value: Out<u8>, value_room: c_int) |s| {
        set_pair(s.next(space, Some(key.as_text()))?, (&key, key_room), (&value, value_room))
    }

    PMI_Spawn_multiple(
        count: c_int,
        programs: Array<Text>,
        args: Array<Array<Text>>,
        ranks: Array<c_int>,
        info_sizes: Array<c_int>,
        infos: Array<Array<KeyValue>>,
        preput_size: c_int,
        preput: Array<KeyValue>,
        errors: Out<c_int>
    ) |s| {
        let mut request = Spawn { commands: Vec::new(), preput: preput.pairs(preput_size)? };
        for (at, program) in programs.items(count)?.iter().enumerate() {
            let info_size = if info_sizes.is_null() { 0 } else { info_sizes.items(count)?[at] };
            request.commands.push(Command {
                program: program.bytes()?.into(),
                args: if args.is_null() { Vec::new() } else { args.items(count)?[at].strings() },
                count: ranks.items(count)?[at].try_into().map_err(|_| Code::Arg)?,
                info: if info_size == 0 { Vec::new() } else { infos.items(count)?[at].pairs(info_size)? },
            });
        }
        let outcome = s.client.spawn(&request).map_err(Code::from);
        // A caller that gives no array wants no codes.
        let _ = errors.fill(&vec![dispatch::code(outcome); request.commands.len()], count);
        outcome
    }

    PMI_Publish_name(service: Text, port: Text) |s| { Ok(s.client.publish(service.bytes()?, port.bytes()?)?) }
    PMI_Unpublish_name(service: Text) |s| { Ok(s.client.unpublish(service.bytes()?)?) }
    PMI_Lookup_name(service: Text, port: Out<u8>) |s| {
        port.set_string(s.client.lookup(service.bytes()?)?.ok_or(Code::Fail)?, MAX_PORT_NAME as c_int)
    }

    // No command-line option is this library's, so there is never a list to return or free.
    PMI_Parse_option(count: c_int, args: Array<Text>, parsed: Out<c_int>, list: Out<*mut c_void>, size: Out<c_int>) |_| {
        if count < 1 {
            return Err(Code::NumArgs);
        }
        args.items(count).map_err(|_| Code::Args)?;
        parsed.set(0).map_err(|_| Code::NumParsed)?;
        set_empty_list(&list, &size)
    }
    PMI_Args_to_keyval(argc: Array<c_int>, argv: Array<c_void>, list: Out<*mut c_void>, size: Out<c_int>) |_| {
        if argc.is_null() || argv.is_null() { Err(Code::Arg) } else { set_empty_list(&list, &size) }
    }
    PMI_Free_keyvals(_list: Array<KeyValue>, size: c_int) |_| { if size == 0 { Ok(()) } else { Err(Code::Arg) } }
}

/// The key is written last, so that a caller can try again with more room for the value.
fn set_pair((key, value): Pair, keys: (&Out<u8>, c_int), values: (&Out<u8>, c_int)) -> Outcome {
    values.0.set_string(value, values.1)?;
    keys.0.set_string(key, keys.1)
}

fn set_empty_list(list: &Out<*mut c_void>, size: &Out<c_int>) -> Outcome {
    list.set(std::ptr::null_mut())
        .map_err(|_| Code::KeyValues)?;
    size.set(0).map_err(|_| Code::Size)
}
