//! Guests, and players looking after their accounts.

use serde_json::json;
use throng_core::EntityId;
use throng_core::admission::Order;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::*;

#[tokio::test]
async fn a_guest_comes_back_by_their_key_until_they_upgrade() {
    let rig = Rig::new(config()).await;
    let (client, guest) = (&rig.client, rig.client.guest(None).await.unwrap());
    client.kick(ADMIN, 1, "").await.unwrap();
    let token = client.guest(Some(&guest.key)).await.unwrap().token;
    let account = client.account(&token).await.unwrap();
    assert!(account.id == 1 && account.is_guest && account.name.starts_with("Guest "), "{account:?}");
    assert_refused(client.me(&guest.key).await, 401, "unknown");
    assert_refused(client.change_password(&token, "", PASSWORD).await, 409, "no password");
    assert_refused(client.upgrade(&token, "Ann", "short").await, 400, "8 to 256");

    let upgraded = client.upgrade(&token, "Ann", PASSWORD).await.unwrap();
    assert_refused(client.me(&token).await, 401, "become an account");
    assert_refused(client.guest(Some(&guest.key)).await, 401, "become an account");
    assert_refused(client.upgrade(&upgraded, "Bob", PASSWORD).await, 409, "not a guest");
    assert_eq!(client.account(&client.login("ann", PASSWORD).await.unwrap()).await.unwrap().id, 1);
}

#[tokio::test]
async fn an_operator_can_close_each_way_in_and_guests_are_limited() {
    let mut closed = config();
    (closed.accounts.guests, closed.accounts.registration) = (false, false);
    let rig = Rig::new(closed).await;
    assert_refused(rig.client.guest(None).await, 403, "no guests");
    assert_refused(rig.client.register("Ann", PASSWORD).await, 403, "no new accounts");

    let rig = Rig::with_limits(json!({"registrations_per_address": {"burst": 1, "per_minute": 1}})).await;
    let guest = rig.client.guest(None).await.unwrap();
    assert_refused(rig.client.guest(None).await, 429, "registrations");
    rig.client.guest(Some(&guest.key)).await.unwrap();
}

#[tokio::test]
async fn a_new_password_ends_every_token_and_the_node_hears_of_it() {
    let mut rig = Rig::new(config()).await;
    let (client, new) = (rig.client.clone(), "battery staple");
    let first = client.register("Ann", PASSWORD).await.unwrap();
    let second = client.login("Ann", PASSWORD).await.unwrap();
    assert_eq!(rig.join(&second, "plain").await.unwrap().sign_outs_seen, 0);
    assert_refused(client.change_password(&first, "a wrong guess", new).await, 403, "not this account's");

    let third = client.change_password(&first, PASSWORD, new).await.unwrap();
    for token in [first, second] {
        assert_refused(client.me(&token).await, 401, "password was changed");
    }
    eventually(async || rig.orders.try_recv() == Ok(Order::SignOut(EntityId(1), 1))).await;
    assert_eq!(rig.join(&third, "plain").await.unwrap().sign_outs_seen, 1);
    assert_refused(client.login("Ann", PASSWORD).await, 401, "wrong");
    client.login("Ann", new).await.unwrap();
}

#[tokio::test]
async fn a_token_alone_exports_an_account_but_neither_deletes_it_nor_guesses_its_password() {
    let rig = Rig::with_limits(json!({"guesses_per_name_and_address": {"burst": 1, "per_minute": 1}})).await;
    let client = &rig.client;
    let [ann, bob] =
        [client.register("Ann", PASSWORD).await, client.register("Bob", PASSWORD).await].map(Result::unwrap);
    let export = client.export_account(&ann).await.unwrap().to_string();
    assert!(export.contains("Ann") && !export.contains("Bob") && !export.contains("argon2"), "{export}");
    assert_refused(client.delete_account(&bob, None).await, 403, "confirm");
    assert_refused(client.delete_account(&bob, Some("a wrong guess")).await, 403, "not this account's");
    assert_refused(client.delete_account(&bob, Some("a wrong guess")).await, 429, "wrong passwords");

    client.delete_account(&ann, Some(PASSWORD)).await.unwrap();
    assert_refused(client.me(&ann).await, 401, "deleted");
    assert_eq!(client.account(&client.register("Ann", PASSWORD).await.unwrap()).await.unwrap().id, 3);
}

#[tokio::test]
async fn a_deletion_that_is_under_way_does_not_take_a_ban_with_it() {
    let rig = Rig::new(config()).await;
    let (guest, mut stream) = (rig.client.guest(None).await.unwrap(), rig.connect().await);
    let head = "POST /api/account/delete HTTP/1.1\r\nconnection: close\r\nexpect: 100-continue\r\ncontent-length: 2";
    stream.write_all(format!("{head}\r\nauthorization: Bearer {}\r\n\r\n", guest.token).as_bytes()).await.unwrap();
    // The lobby asks for the body once it has accepted the token.
    stream.read_exact(&mut [0; "HTTP/1.1 100".len()]).await.unwrap();
    rig.client.ban(ADMIN, 1, &Default::default()).await.unwrap();
    stream.write_all(b"{}").await.unwrap();

    let answer = until_closed(&mut stream).await;
    assert!(answer.contains("HTTP/1.1 401") && answer.contains("you were banned"), "{answer}");
    assert_refused(rig.client.guest(Some(&guest.key)).await, 403, "banned");
}
