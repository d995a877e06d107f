//! Programs that would race with an access, or use memory that is gone. Each is compiled twice: it
//! must be refused with its wrong statement, and accepted with the right one in that place.

macro_rules! cases {
    ($($name:ident { $($before:tt)* } wrong { $($wrong:tt)* } right { $($right:tt)* })+) => {$(
        #[doc = cases!(@program "compile_fail", $($before)* $($wrong)*)]
        #[doc = cases!(@program "no_run", $($before)* $($right)*)]
        mod $name {}
    )+};
    (@program $kind:literal, $($body:tt)*) => {
        concat!(
            "```", $kind, "\nuse oxmpi::*;\n",
            "fn case(world: &Comm, mut window: Window<u8>, shared: SharedWindow<u8>, mut file: File) ",
            "-> Result<()> { let mut data = vec![0_u8; 4];\n",
            stringify!($($body)*),
            "\nOk(()) }\n```",
        )
    };
}

cases! {
    part_is_lent_during_a_fence { let mut part = window.local()?; }
    wrong { window.fence(|_| Ok(part[0] = 1))?; }
    right { part[0] = 1; drop(part); window.fence(|_| Ok(()))?; }

    part_is_lent_from_inside_an_epoch {}
    wrong { window.lock_all(|_| window.local().map(drop))?; }
    right { window.lock_all(|_| Ok(()))?; window.local().map(drop)?; }

    reference_outlives_its_guard { let guard = window.local()?; let part = &guard[..]; }
    wrong { drop(guard); data[0] = part[0]; }
    right { data[0] = part[0]; drop(guard); }

    window_is_freed_while_lent { let part = shared.read(0)?; }
    wrong { shared.free()?; drop(part); }
    right { drop(part); shared.free()?; }

    read_guard_writes {}
    wrong { shared.read(0)?[0] = 1; }
    right { shared.write(0)?[0] = 1; }

    epoch_escapes {}
    wrong { window.fence(|epoch| Ok(epoch))?.load(0, 0)?; }
    right { window.fence(|epoch| epoch.load(0, 0))?; }

    buffer_is_read_before_its_get_ends {}
    wrong { window.fence(|epoch| { epoch.iget(&mut data, 0, 0)?; Ok(data[0]) })?; }
    right { window.fence(|epoch| { epoch.get(&mut data, 0, 0)?; Ok(data[0]) })?; }

    buffer_changes_before_its_put_ends {}
    wrong { window.fence(|epoch| { epoch.iput(&data, 0, 0)?; Ok(data.clear()) })?; }
    right { window.fence(|epoch| { epoch.put(&data, 0, 0)?; Ok(data.clear()) })?; }

    buffer_is_dropped_inside_the_epoch {}
    wrong { window.fence(move |epoch| epoch.iget(&mut data, 0, 0))?; }
    right { window.fence(|epoch| epoch.iget(&mut data, 0, 0))?; }

    element_has_invalid_values {}
    wrong { Window::<bool>::new(world, 1)?; }
    right { Window::<i8>::new(world, 1)?; }

    threads_lock_one_part_at_once { fn shares<T: Sync>() {} fn moves<T: Send>() {} }
    wrong { shares::<SharedWindow<u8, Multiple>>(); }
    right { moves::<SharedWindow<u8, Multiple>>(); }

    funneled_window_leaves_its_thread { fn moves<T: Send>() {} }
    wrong { moves::<Window<u8>>(); }
    right { moves::<Window<u8, Multiple>>(); }

    funneled_file_leaves_its_thread { fn moves<T: Send>() {} }
    wrong { moves::<File>(); }
    right { moves::<File<Multiple>>(); }

    file_is_read_into_invalid_values {}
    wrong { file.read(&mut [false], 0)?; }
    right { file.read(&mut [0_i8], 0)?; }

    file_borrows_a_buffer_outside_a_scope {}
    wrong { std::mem::forget(world.iread_all(&mut file, &mut data, 0)?); }
    right { std::mem::forget(world.iread_all(&mut file, data, 0)?); }

    buffer_is_read_before_its_file_read_ends {}
    wrong { world.scope(|scope| { scope.iread_all(&mut file, &mut data, 0)?; Ok(data[0]) })?; }
    right { world.scope(|scope| Ok(scope.iread_all(&mut file, &mut data, 0)?.wait()?.0[0]))?; }
}
